#include "cuda/trace.h"

#include <dlfcn.h>

#include <cstring>

#include "cuda/binaries.h"
#include "cuda/buffer_pool.h"
#include "cuda/contexts.h"
#include "cuda/detach.h"
#include "cuda/functions.h"
#include "cuda/launch_calls.h"
#include "cuda/launch_gate.h"
#include "cuda/launch_params.h"
#include "cuda/own_cupti.h"
#include "cuda/record_switch.h"
#include "cuda/records.h"
#include "cuda/subscriber.h"
#include "cuda/virtual_memory.h"
#include "stream/export.h"
#include "stream/imports.h"
#include "stream/recorder.h"
#include "stream/source.h"

namespace gputime::cuda {
namespace {

constexpr const char* kTakenOver =
    "The program used CUPTI itself, and CUDA work from then on was not recorded: turn its own profiler off.";
constexpr const char* kWithheld =
    "A kernel or a CUDA call was still under way at the end, so its thread's last work may be missing. Let "
    "it end first.";

class Trace;
// Null in a forked child, which cannot use its parent's CUDA state.
std::atomic<Trace*> trace{nullptr};
// A trace may still be letting go of CUPTI when the next begins.
std::mutex detaching;

template <class Work>
void with_trace(Work work) noexcept;

class Trace : public Source {
 public:
  explicit Trace(Recording& recording) : Source(recording, "cuda") {}

  void begin(bool late) {
    late_ = late;
    try {
      vendor.load();
      subscribe();
      tracing_ = true;
    } catch (const std::exception& error) {
      stream.note("failure", std::string("CUDA work was not recorded: ") + error.what());
      tell_sampler({"release"});  // the other profiler may want the counters
    }
    recording.follow(stream);
    start();
  }

 private:
  void subscribe() {
    uint32_t version = 0;
    vendor.cuptiGetVersion(&version);
    stream.note("cupti", std::to_string(version));
    stream.note("driver", std::to_string(vendor.driver_version));
    // The libraries show whether a framework keeps a memory pool. Sealing keeps only that answer.
    for (const std::string& path : loaded_libraries()) stream.note("library", basename(path.c_str()));

    forget_functions();
    forget_call_names();
    subscriber.subscribe(
        [](void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
          with_trace([&](Trace& self) { self.on_callback(domain, id, data); });
        },
        [](const CUpti_Activity& record) {
          overhear();
          with_trace([&](Trace& self) { copy_record(self.stream, record); });
        });
    attached_ = true;
    watch_own_cupti([] { with_trace([](Trace& self) { self.step_aside(); }); });
    subscriber.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    subscriber.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    subscriber.enable_callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    subscriber.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStart);
    subscriber.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStop);
    if (recording.depth != Depth::kDefault) gate_.emplace(stream);
    launch_calls_.watch(recording.callers);
    VirtualMemory::watch();
    if (recording.depth == Depth::kInstructions || recording.depth == Depth::kHotspots)
      Binaries::watch(late_);
    switch_.begin(late_);
    // After the records: CUPTI refuses to begin them beside PC sampling.
    for (const CUcontext context : late_ ? present_contexts() : std::vector<CUcontext>()) meet(context);
    watch_driver_log(&stream);
    read_clocks();
  }

  void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
      on_call(id, *static_cast<const CUpti_CallbackData*>(data));
    } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      const auto& resource = *static_cast<const CUpti_ResourceData*>(data);
      if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) return meet(resource.context);
      if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return part_with(resource.context);
      binaries_.save(recording.streams, id,
                     *static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor));
    } else if (domain == CUPTI_CB_DOMAIN_STATE) {
      const auto& notice = static_cast<const CUpti_StateData*>(data)->notification;
      tracing_ = attached_ = false;
      subscriber.forget();  // CUPTI shuts itself down after this callback
      stream.note("failure", "CUPTI stopped with " + vendor.name_of(notice.result) +
                                 ", and CUDA work from then on was not recorded. " +
                                 (notice.message ? notice.message : ""));
    }
  }

  void on_call(CUpti_CallbackId id, const CUpti_CallbackData& call) {
    overhear(id, &call);
    const bool returns = call.callbackSite == CUPTI_API_EXIT;
    if (id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart || id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStop) {
      if (returns && tracing_) switch_.set_paused(id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStop);
      return;
    }
    if (id == kCanary) return;
    if (late_ && tracing_ && !returns && call.context && !contexts_.met_last(call.context))
      meet(call.context);
    if (gate_) gate_->on_call(id, call);
    launch_calls_.on_call(id, call);
    if (returns) virtual_memory_.on_call(stream, id, call);
  }

  void meet(CUcontext context) {
    const std::optional<int> device = recording.is_over() ? std::nullopt : contexts_.add(context);
    if (!device) return;
    if (gate_) gate_->on_context(context);
    tell_sampler({"using", uuid_of(*device)});
  }

  void part_with(CUcontext context) {
    if (gate_) gate_->release(context);
    contexts_.remove(context);
  }

  // A block's end may ask the driver what still runs. The end of --duration could so break a server's capture
  // of a stream, and goes by CUPTI's buffers: it keeps one for as long as work in it is unfinished.
  void follow_recording() {
    switch_.follow();
    if (!recording.is_over() || ended_) return;
    if (gate_) gate_->release(nullptr);
    if (recording.is_block && !contexts_.have_drained()) return;
    call_canary();
    switch_.end_work();
    if (!recording.is_block) switch_.end_calls();
    ended_ = true;
  }

  // A cold reading is a microsecond off, which would move a launch out of its range.
  void read_clocks() {
    uint64_t monotonic_ns = 0, source_ns = 0;
    for (int i = 0; i < 3; i++) monotonic_ns = now_ns(), source_ns = subscriber.timestamp_ns();
    if (source_ns != 0) stream.add(Clock{kUnknown, monotonic_ns, source_ns, now_ns(CLOCK_REALTIME)});
  }

  void step_aside() {
    const std::lock_guard lock(flushing_);
    if (!attached_.exchange(false)) return;
    tracing_ = false;
    if (gate_) gate_->release(nullptr);
    tell_sampler({"release"});
    vendor.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    launch_calls_.collect();
    subscriber.finalize();
    if (!ended_) stream.note("failure", kTakenOver);
  }

  void flush_the_rest() {
    if (!ended_) call_canary();
    // Beside other threads' calls, a forced flush of CUPTI 12.9 can make a later graph hang the GPU.
    if (subscriber.is_newer() || !recording.is_over())
      vendor.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    else if (!flush_gently())
      return stream.note("failure", kWithheld);
    if (!canary_came_back() && contexts_.had_any()) stream.note("failure", kTakenOver);
  }

  void collect(bool last) override {
    const std::lock_guard lock(flushing_);
    if (!tracing_) return;
    read_clocks();
    if (gate_) gate_->collect(last);
    if (!last) follow_recording();
    vendor.cuptiActivityFlushAll(0);
    launch_calls_.collect();
    if (last) flush_the_rest();
    stream.drop(subscriber.take_dropped());
  }

  bool is_settled() const override {
    return !tracing_ || (ended_ && (recording.is_block || !holds_buffers()));
  }

  // The end of --duration does not finalize, which waits for the GPU. Nor does a block's beside busy threads:
  // the next block then finds the subscription, and the records of calls still on.
  void detach() override {
    const std::scoped_lock lock(flushing_, detaching);
    tracing_ = false;
    watch_driver_log(nullptr);
    launch_calls_.retire();
    if (gate_) gate_->release(nullptr), gate_->watchdog.retire();
    if (!attached_.exchange(false)) return;
    switch_.end_work();
    if (!recording.is_block || !other_threads_make_calls()) {
      switch_.end_calls();
      subscriber.disable_callbacks();
      if (recording.is_block) finalize();
    }
    trace = nullptr;
  }

  std::mutex flushing_;
  // The subscription may outlast the trace that is attached to it.
  std::atomic<bool> attached_{false}, tracing_{false};
  bool late_ = false, ended_ = false;
  RecordSwitch switch_{recording};
  Contexts contexts_{stream};
  Binaries binaries_;
  LaunchCalls launch_calls_{stream};
  std::optional<LaunchGate> gate_;
  VirtualMemory virtual_memory_;
};

template <class Work>
void with_trace(Work work) noexcept {
  if (Trace* self = trace) self->stream.guarded([&] { work(*self); });
}

void begin_trace(Recording& recording, bool late) noexcept {
  static std::atomic<const Recording*> traced{nullptr};
  if (recording.is_over() || traced.exchange(&recording) == &recording) return;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { trace = nullptr; });
  try {
    auto* created = new Trace(recording);
    const std::lock_guard lock(detaching);
    trace = created;
    created->begin(late);
  } catch (const std::exception& error) {
    complain("CUDA", error.what());
  }
}

}  // namespace

void trace_if_started(Recording& recording) noexcept {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const auto count =
      reinterpret_cast<decltype(&cuDeviceGetCount)>(driver ? dlsym(driver, "cuDeviceGetCount") : nullptr);
  dlerror();
  if (int devices = 0; count && count(&devices) == CUDA_SUCCESS) begin_trace(recording, true);
}

// The driver calls this from cuInit, through CUDA_INJECTION64_PATH, and fails the program's call unless it
// succeeds.
GPUTIME_EXPORT int InitializeInjection() {
  if (Recording* recording = Recording::wanted()) begin_trace(*recording, false);
  return 1;
}

}  // namespace gputime::cuda
