#include "cuda/launch_calls.h"

#include "cuda/functions.h"
#include "cuda/launch_params.h"
#include "cuda/records.h"
#include "cuda/subscriber.h"
#include "stream/recording.h"
#include "stream/thread.h"

namespace gputime::cuda {
namespace {

constexpr size_t kShelfRows = 1024;

// A kernel with no code for the GPU fails in one of these, and never reaches the driver's launch.
constexpr CUpti_CallbackId kLookups[] = {
    CUPTI_DRIVER_TRACE_CBID_cuLibraryGetKernel, CUPTI_DRIVER_TRACE_CBID_cuLibraryGetModule,
    CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction, CUPTI_DRIVER_TRACE_CBID_cuModuleGetFunction};

constexpr const char* kWithCallers[] = {"Launch",   "Memcpy",       "Memset", "Synchronize",
                                        "MemAlloc", "MemHostAlloc", "MemFree"};

}  // namespace

void LaunchCalls::watch(bool with_callers) {
  if (with_callers) {
    callers_.emplace(stream_);
    for_each_call(vendor.cuptiGetCallbackName, [&](auto domain, auto id, const char* name) {
      const auto has = [name](const char* word) { return strstr(name, word); };
      if (domain != CUPTI_CB_DOMAIN_DRIVER_API ||
          std::none_of(std::begin(kWithCallers), std::end(kWithCallers), has))
        return;
      has_caller_[id] = true;
      subscriber.enable_callback(domain, id, false);
    });
  }
  for (const auto id : kLookups) subscriber.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, id);
  subscriber.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphAddKernelNode_v2);
}

void LaunchCalls::on_call(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (call.callbackSite == CUPTI_API_ENTER) {
    *call.correlationData = subscriber.timestamp_ns();
    return;
  }
  visit_launch(id, call, [&](auto function, auto config) { on_launch(id, call, function, config); });
  if (id < kMostCalls && has_caller_[id] && is_recorded()) callers_->note(call_id(call.correlationId));
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLibraryGetKernel:
      return on_lookup(id, call, params_of<cuLibraryGetKernel_params>(call).name);
    case CUPTI_DRIVER_TRACE_CBID_cuModuleGetFunction:
      return on_lookup(id, call, params_of<cuModuleGetFunction_params>(call).name);
    case CUPTI_DRIVER_TRACE_CBID_cuLibraryGetModule:
    case CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction:
      return on_lookup(id, call, nullptr);
    case CUPTI_DRIVER_TRACE_CBID_cuGraphAddKernelNode_v2: {
      if (result_of(call) != CUDA_SUCCESS) return;
      const auto& node = *params_of<cuGraphAddKernelNode_v2_params>(call).nodeParams;
      return describe_function(stream_, node.func ? static_cast<void*>(node.func) : node.kern, nullptr);
    }
  }
}

template <class Config>
void LaunchCalls::on_launch(CUpti_CallbackId id, const CUpti_CallbackData& call, CUfunction function,
                            const Config* config) {
  if (work_is_recorded()) shelve(id, call);
  if (result_of(call) == CUDA_SUCCESS) return describe_function(stream_, function, call.symbolName);
  if (!config) return;
  const uint64_t threads = uint64_t(config->blockDimX) * config->blockDimY * config->blockDimZ;
  stream_.add(Intent{call_id(call.correlationId), stream_.intern(is_kernel(function) ? call.symbolName : ""),
                     threads, int32_t(config->sharedMemBytes)});
}

void LaunchCalls::on_lookup(CUpti_CallbackId id, const CUpti_CallbackData& call, const char* kernel) {
  if (result_of(call) == CUDA_ERROR_NOT_FOUND) return;
  if (result_of(call) != CUDA_SUCCESS) shelve(id, call);
  // Also on success: CUDA 12 looks a kernel up inside its first launch, which it may then refuse.
  if (kernel) stream_.add(Intent{call_id(call.correlationId), stream_.intern(kernel), 0, kUnknown});
}

void LaunchCalls::shelve(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Call row{*call.correlationData,
                 subscriber.timestamp_ns(),
                 call_id(call.correlationId),
                 call_name(stream_, CUPTI_CB_DOMAIN_DRIVER_API, id),
                 thread_id(),
                 result_of(call)};
  name_thread<LaunchCalls>(stream_);
  static std::atomic<uint32_t> threads{0};
  thread_local const uint32_t thread = threads++;
  Shelf& shelf = shelves_[thread % std::size(shelves_)];
  const std::lock_guard lock(shelf.mutex);
  shelf.rows.push_back(row);
  if (shelf.rows.size() == kShelfRows) empty(shelf);
}

void LaunchCalls::empty(Shelf& shelf) {
  if (shelf.rows.empty()) return;
  stream_.add(shelf.rows.data(), shelf.rows.size());
  shelf.rows.clear();
}

void LaunchCalls::collect() {
  for (Shelf& shelf : shelves_) {
    const std::lock_guard lock(shelf.mutex);
    empty(shelf);
  }
}

void LaunchCalls::retire() {
  if (callers_) callers_->forget();
  for (Shelf& shelf : shelves_) {
    const std::lock_guard lock(shelf.mutex);
    std::exchange(shelf.rows, {});
  }
}

}  // namespace gputime::cuda
