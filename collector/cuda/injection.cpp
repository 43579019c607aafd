// The entry point that the driver calls from cuInit, through CUDA_INJECTION64_PATH.
#include <link.h>
#include <pthread.h>

#include <cstring>

#include "cuda/binaries.h"
#include "cuda/device.h"
#include "cuda/functions.h"
#include "cuda/launch_calls.h"
#include "cuda/launch_gate.h"
#include "cuda/own_cupti.h"
#include "cuda/records.h"
#include "cuda/subscriber.h"
#include "cuda/virtual_memory.h"
#include "stream/recorder.h"
#include "stream/source.h"

namespace gputime::cuda {
namespace {

constexpr const char* kTakenOver =
    "The program used CUPTI itself, and CUDA work from then on was not recorded: turn its own profiler off.";

class Trace;
// Null in a forked child, which cannot use its parent's CUDA state.
std::atomic<Trace*> trace{nullptr};

class Trace : public Source {
 public:
  Trace() : Source("cuda") {}

  void begin() {
    try {
      vendor.load();
      subscribe();
      tracing_ = true;
    } catch (const std::exception& error) {
      stream.note("failure", std::string("CUDA work was not recorded: ") + error.what());
      tell_sampler({"release"});  // the other profiler may want the counters
    }
    start();
  }

 private:
  void subscribe() {
    uint32_t version = 0;
    vendor.cuptiGetVersion(&version);
    stream.note("cupti", std::to_string(version));
    stream.note("driver", std::to_string(vendor.driver_version));
    note_libraries();

    subscriber.subscribe(
        [](void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
          if (Trace* self = trace) self->stream.guarded([&] { self->on_callback(domain, id, data); });
        },
        [](const CUpti_Activity& record) {
          if (Trace* self = trace) self->stream.guarded([&] { copy_record(self->stream, record); });
        });
    watch_own_cupti([] {
      if (Trace* self = trace) self->stream.guarded([&] { self->step_aside(); });
    });
    subscriber.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    subscriber.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    subscriber.enable_callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    launch_calls_.watch();
    VirtualMemory::watch();
    if (depth() != Depth::kDefault) gate_.emplace(stream);
    if (depth() == Depth::kInstructions || depth() == Depth::kHotspots) watch_binaries();
    enable_records();
    watch_driver_log(stream);
    read_clocks();
  }

  // The libraries show whether a framework keeps a memory pool. Sealing keeps only that answer.
  void note_libraries() {
    const auto note = [](dl_phdr_info* library, size_t, void* data) {
      Stream& stream = *static_cast<Stream*>(data);
      stream.guarded([&] { stream.note("library", basename(library->dlpi_name)); });
      return 0;
    };
    dl_iterate_phdr(note, &stream);
  }

  void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
      const auto& call = *static_cast<const CUpti_CallbackData*>(data);
      if (gate_) gate_->on_call(id, call);
      launch_calls_.on_call(id, call);
      if (call.callbackSite == CUPTI_API_EXIT) virtual_memory_.on_call(stream, id, call);
    } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      const auto& resource = *static_cast<const CUpti_ResourceData*>(data);
      if (id != CUPTI_CBID_RESOURCE_MODULE_LOADED) return on_context(id, resource.context);
      save_binary(*static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor));
    } else if (domain == CUPTI_CB_DOMAIN_STATE) {
      const auto& notice = static_cast<const CUpti_StateData*>(data)->notification;
      tracing_ = false;  // CUPTI shuts itself down after this callback
      stream.note("failure", "CUPTI stopped with " + vendor.name_of(notice.result) +
                                 ", and CUDA work from then on was not recorded. " +
                                 (notice.message ? notice.message : ""));
    }
  }

  void on_context(CUpti_CallbackId id, CUcontext context) {
    uint32_t device = 0, context_id = 0;
    if (vendor.cuptiGetDeviceId(context, &device) != CUPTI_SUCCESS) return;
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
      had_context_ = true;
      stream.add(describe_device(stream, device));
      if (gate_) gate_->on_context(context);
      return tell_sampler({"using", uuid_of(device)});
    }
    if (gate_) gate_->release(context);
    if (vendor.cuptiGetContextId(context, &context_id) == CUPTI_SUCCESS) {
      // CUPTI has no release records for what a context takes with it.
      stream.add(Memory{subscriber.timestamp_ns(), 0, 0, int32_t(device), context_id, 0, 0});
    }
  }

  void read_clocks() {
    const uint64_t monotonic_ns = now_ns(), source_ns = subscriber.timestamp_ns();
    if (source_ns != 0) stream.add(Clock{kUnknown, monotonic_ns, source_ns, now_ns(CLOCK_REALTIME)});
  }

  void step_aside() {
    const std::lock_guard lock(flushing_);
    tracing_ = false;
    if (gate_) gate_->release(nullptr);
    tell_sampler({"release"});
    vendor.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    launch_calls_.collect();
    vendor.cuptiFinalize();
    stream.note("failure", kTakenOver);
  }

  void collect(bool last) override {
    const std::lock_guard lock(flushing_);
    if (!tracing_) return;
    read_clocks();
    if (gate_) gate_->collect(last);
    vendor.cuptiActivityFlushAll(0);
    launch_calls_.collect();
    if (last && !final_flush_works() && had_context_) stream.note("failure", kTakenOver);
    stream.drop(subscriber.take_dropped());
  }

  std::mutex flushing_;
  std::atomic<bool> tracing_{false}, had_context_{false};
  LaunchCalls launch_calls_{stream};
  std::optional<LaunchGate> gate_;
  VirtualMemory virtual_memory_;
};

}  // namespace
}  // namespace gputime::cuda

// Always succeeds: the driver would fail the program's cuInit otherwise.
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  using namespace gputime;
  static std::atomic<bool> called{false};
  if (!Source::folder() || called.exchange(true)) return 1;
  try {
    auto* created = new cuda::Trace;
    cuda::trace = created;
    pthread_atfork(nullptr, nullptr, [] { cuda::trace = nullptr; });
    created->begin();
  } catch (const std::exception& error) {
    complain("CUDA", error.what());
  }
  return 1;
}
