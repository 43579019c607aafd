#include "cuda/launch_gate.h"

#include <utility>

#include "counters/patience.h"
#include "cuda/contexts.h"
#include "cuda/functions.h"
#include "cuda/hotspots.h"
#include "cuda/idle.h"
#include "cuda/instruction_counts.h"
#include "cuda/launch_counters.h"
#include "cuda/launch_params.h"
#include "cuda/records.h"
#include "cuda/subscriber.h"
#include "cuda/traced.h"
#include "stream/recorder.h"

namespace gputime::cuda {
namespace {

// What this thread's present call is. The depth keeps out calls that CUPTI or the driver make within it.
thread_local struct {
  const LaunchGate* gate;  // a call may have begun under the gate of an earlier recording
  int depth;
  bool passing, measured, untraced;
  Launch launch;
  Shape shape;
} own;

void adopt(const LaunchGate* gate) {
  if (own.gate == gate) return;
  own = {};
  own.gate = gate;
}

struct Nested {
  explicit Nested(const LaunchGate* gate) {
    adopt(gate);
    own.depth++;
  }
  ~Nested() { own.depth--; }
};

// What CUPTI's record would say, but for the size of the SM's shared memory.
template <class Config>
Shape shape_of(Stream& stream, const CUpti_CallbackData& call, CUfunction function, int registers,
               const Config& config) {
  const Context context = row_for(call.context).value_or(Context{});
  Shape shape = shape_with(stream.intern(call.symbolName), context.device, context.id,
                           {config.gridDimX, config.gridDimY, config.gridDimZ},
                           {config.blockDimX, config.blockDimY, config.blockDimZ});
  shape.registers = registers;
  shape.static_shared_bytes = attribute_of(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES).value_or(0);
  shape.dynamic_shared_bytes = config.sharedMemBytes;
  return shape;
}

bool is_per_thread(const CUpti_CallbackData& call) { return strstr(call.functionName, "_ptsz"); }

Launch launch_of(const CUpti_CallbackData& call, CUstream stream) {
  uint32_t id = 0;
  vendor.cuptiGetStreamIdEx(call.context, stream, is_per_thread(call), &id);
  return {0, 0, call_id(call.correlationId), 0, id};
}

bool is_captured(const CUpti_CallbackData& call, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  vendor.cuStreamIsCapturing(!stream && is_per_thread(call) ? CU_STREAM_PER_THREAD : stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::unique_ptr<Instrument> instrument_for(LaunchGate& gate) {
  if (depth() == Depth::kInstructions) return std::make_unique<InstructionCounts>(gate);
  if (depth() == Depth::kHotspots) return std::make_unique<Hotspots>(gate);
  return std::make_unique<LaunchCounters>(gate);
}

}  // namespace

LaunchGate::LaunchGate(Stream& stream)
    : stream(stream), roles_(kMostCalls), instrument_(instrument_for(*this)) {
  // A graph launch under a running profiler breaks CUPTI 13.4 for good, and a start or a stop
  // synchronises, which would break a stream capture.
  for_each_call(vendor.cuptiGetCallbackName, [&](auto domain, auto id, const char* name) {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API) return;
    if (strstr(name, "Launch") && !strstr(name, "HostFunc")) roles_[id] = kLaunches;
    if (strstr(name, "StreamBegin")) roles_[id] = kBeginsCapture;
    if (strstr(name, "StreamEndCapture")) roles_[id] = kEndsCapture;
    if (roles_[id] != kNone) subscriber.enable_callback(domain, id, false);
  });
}

void LaunchGate::on_call(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (id >= roles_.size() || roles_[id] == kNone) return;
  adopt(this);
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (own.depth++ == 0) enter(id, call);
  } else if (own.depth > 0) {
    if (own.depth == 1) leave(id, call);
    own.depth--;
  }
}

void LaunchGate::enter(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  std::unique_lock lock(mutex_);
  visit_launch(id, call, [&](CUfunction function, const auto* config) {
    if (config && call.context && instrument_->chooses()) offer(call, function, *config);
  });
  if (own.measured) return void(lock.release());
  if (captures_ == 0) instrument_->stop();
  captures_ += roles_[id] == kBeginsCapture;
  own.passing = true;
  passing_++;
}

template <class Config>
void LaunchGate::offer(const CUpti_CallbackData& call, CUfunction function, const Config& config) {
  const auto registers = attribute_of(function, CU_FUNC_ATTRIBUTE_NUM_REGS);
  if (!registers || !call.symbolName) return;  // see is_kernel
  const std::string kernel = call.symbolName;
  const auto describe = [&] {
    own.launch = launch_of(call, config.hStream);
    return own.shape = shape_of(stream, call, function, *registers, config);
  };
  own.untraced = depth() == Depth::kInstructions && !(captures_ > 0 && is_captured(call, config.hStream));
  if (own.untraced) describe();
  if (captures_ > 0) return chosen.pass_over(kernel, "graph");
  const void* build = depth() == Depth::kCounters ? nullptr : function;  // counters are not kept by cubin
  if (const auto choice = chosen.choose(kernel, build, [&] { return own.untraced ? own.shape : describe(); }))
    own.measured =
        instrument_->admit({kernel, call.context, own.launch, own.shape, choice->series, choice->wanted});
}

void LaunchGate::leave(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const int32_t result = result_of(call);
  if (std::exchange(own.untraced, false) && result == CUDA_SUCCESS) {
    own.launch.start_ns = own.launch.end_ns = subscriber.timestamp_ns();
    stream.add(own.launch, own.shape);
  }
  if (std::exchange(own.measured, false)) {
    const std::lock_guard lock(mutex_, std::adopt_lock);
    instrument_->ended(result == CUDA_SUCCESS);
  } else if (std::exchange(own.passing, false)) {
    passing_--;
    const bool ended = roles_[id] == kEndsCapture &&
                       (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                        result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    if (ended || (roles_[id] == kBeginsCapture && result != CUDA_SUCCESS)) {
      const std::lock_guard lock(mutex_);
      captures_ -= captures_ > 0;
    }
  }
}

void LaunchGate::await_launches(const std::string& kernel) {
  counters::await("earlier work", kernel, [&] { return passing_ == 0; });
}

void LaunchGate::await_earlier_work(CUcontext context, const std::string& kernel) {
  await_launches(kernel);
  await_idle(context, "earlier work", kernel);
}

void LaunchGate::on_context(CUcontext context) {
  if (own.gate == this && own.depth > 0) return;
  const std::lock_guard lock(mutex_);
  const Nested nested(this);
  instrument_->on_context(context);
}

void LaunchGate::collect(bool last) {
  const Nested nested(this);
  instrument_->drain();
  const std::unique_lock lock(mutex_, std::chrono::milliseconds(last ? 1000 : 10));
  if (lock) instrument_->collect(last);
}

void LaunchGate::release(CUcontext context) {
  const std::lock_guard lock(mutex_);
  const Nested nested(this);
  instrument_->release(context);
}

}  // namespace gputime::cuda
