// The hook that all timed calls share: it supplies an event where the program passes none.
#include <tuple>

#include "opencl/calls.h"
#include "stream/thread.h"

namespace gputime::opencl {
namespace {

template <class First, class... Rest>
const void* object_of(First first, Rest...) {
  return first;
}
const void* object_of(cl_uint count, const cl_event* events) { return count && events ? events[0] : nullptr; }

void note_failure(Trace&, const Call&, ...) {}
void note_failure(Trace& trace, const Call& call, cl_command_queue, cl_kernel kernel, cl_uint dimensions,
                  Region, Region, Region block, ...) {
  if (call.result == CL_INVALID_KERNEL || !kernel) return;
  uint64_t threads = block && dimensions <= 3;
  for (cl_uint axis = 0; threads && axis < dimensions; axis++) threads *= block[axis];
  trace.stream.add(Intent{call.call, trace.stream.intern(kernel_name(kernel)), threads, kUnknown});
}

using Turn = std::optional<LaunchCounters::Turn>;

void take_turn(Trace& trace, Turn& turn, Work&, cl_command_queue queue, ...) {
  turn.emplace(trace.launch_counters, trace.queue(queue), "", nullptr);
}
void take_turn(Trace& trace, Turn& turn, Work& work, cl_command_queue queue, cl_kernel kernel,
               cl_uint dimensions, Region, Region threads, Region block, ...) {
  if (!kernel || dimensions > 3) return;
  Done planned{trace, nullptr, work};
  planned.launch(queue, kernel, dimensions, threads, block);
  turn.emplace(trace.launch_counters, trace.queue(queue), kernel_name(kernel), &std::get<Shape>(*work));
}
void take_turn(Trace& trace, Turn& turn, Work& work, cl_command_queue queue, cl_kernel kernel, cl_uint,
               const cl_event*, cl_event*) {
  const size_t one = 1;
  take_turn(trace, turn, work, queue, kernel, 1, nullptr, &one, &one);
}

template <class Api, class Function = typename Api::Function>
struct Hook;

template <class Api, class Result, class... Args>
struct Hook<Api, Result (*)(Args...)> {
  template <class Type>
  static constexpr bool kTakes = (std::is_same_v<Type, Args> || ...);

  // Points an output argument at our own variable if the program passed null.
  template <class Type>
  static Type* ensure(std::tuple<Args...>& args, Type& ours) {
    if constexpr (kTakes<Type*>) {
      Type*& output = std::get<Type*>(args);
      return output ? output : output = &ours;
    } else {
      return &ours;
    }
  }

  static Result run(Args... given) {
    const auto function = next<Api>(object_of(given...));
    // What is allocated in a pause is still held after it, and a measured launch waits for all commands.
    constexpr bool kAllocates = std::is_pointer_v<Result> && !kTakes<cl_event*>;
    const Trace* const present = Trace::get();
    if (!present || !(kAllocates || present->recording.is_on() || depth() == Depth::kCounters))
      return function(given...);

    std::tuple<Args...> args(given...);
    cl_event our_event = nullptr;
    cl_int our_error = CL_SUCCESS;
    const cl_event* event = ensure(args, our_event);
    const cl_int* error = ensure(args, our_error);
    Turn turn;
    Work work;
    if constexpr (kTakes<cl_event*>) {
      if (depth() == Depth::kCounters && std::get<0>(args))
        with_trace([&](Trace& trace) { take_turn(trace, turn, work, given...); });
    }
    const uint64_t start_ns = now_ns();
    const Result result = std::apply(function, args);
    const uint64_t end_ns = now_ns();

    with_trace([&](Trace& trace) {
      Done done{trace, nullptr, work};
      Call call{start_ns, end_ns, trace.next_call(), trace.stream.intern(Api::kName), thread_id(), *error};
      if constexpr (std::is_pointer_v<Result>) {
        done.made = result;
      } else {
        call.result = result;
      }
      if (call.result == CL_SUCCESS) after(Api{}, done, given...);
      if (done.blocked) call.name = trace.stream.intern(std::string(Api::kName) + " (blocking)");
      trace.stream.add(call);
      if (trace.callers) trace.callers->note(call.call);
      if (call.result != CL_SUCCESS) return note_failure(trace, call, given...);
      if constexpr (kTakes<cl_event*>) {
        if (!*event) return trace.stream.drop(1);
        name_thread<Trace>(trace.stream);
        if (event != &our_event) forward<api::clRetainEvent>(*event);
        if (turn) turn->enqueued(*event, call.call);
        trace.await({*event, call.call, start_ns, trace.queue(std::get<0>(args)), *work});
      }
    });
    return result;
  }
};

cl_event create_user_event(cl_context context, cl_int* error) {
  const cl_event event = forward<api::clCreateUserEvent>(context, error);
  if (event && depth() == Depth::kCounters)
    with_trace([&](Trace& trace) { trace.launch_counters.add_user_event(event); });
  return event;
}

cl_int retain_buffer(cl_mem buffer) {
  with_trace([&](Trace& trace) { trace.buffers.retain(buffer); });
  return forward<api::clRetainMemObject>(buffer);
}

// Recorded first: once the driver has the address back, another thread may be given it.
cl_int release_buffer(cl_mem buffer) {
  with_trace([&](Trace& trace) { trace.buffers.release(buffer); });
  return forward<api::clReleaseMemObject>(buffer);
}

void free_svm(cl_context context, void* address) {
  with_trace([&](Trace& trace) { trace.buffers.release(address); });
  forward<api::clSVMFree>(context, address);
}

template <class... Apis>
void install_timed(void** table, size_t slots) {
  (install<Apis>(table, slots, Hook<Apis>::run), ...);
}

}  // namespace

void install_hooks(void** table, size_t slots) {
  install_timed<api::clEnqueueNDRangeKernel, api::clEnqueueTask, api::clEnqueueReadBuffer,
                api::clEnqueueWriteBuffer, api::clEnqueueReadBufferRect, api::clEnqueueWriteBufferRect,
                api::clEnqueueReadImage, api::clEnqueueWriteImage, api::clEnqueueCopyBuffer,
                api::clEnqueueCopyBufferRect, api::clEnqueueCopyImage, api::clEnqueueCopyImageToBuffer,
                api::clEnqueueCopyBufferToImage, api::clEnqueueSVMMemcpy, api::clEnqueueFillBuffer,
                api::clEnqueueFillImage, api::clEnqueueSVMMemFill, api::clEnqueueMapBuffer,
                api::clEnqueueMapImage, api::clEnqueueUnmapMemObject, api::clCreateBuffer,
                api::clCreateBufferWithProperties, api::clCreateImage, api::clCreateImage2D,
                api::clCreateImage3D, api::clCreateImageWithProperties, api::clSVMAlloc, api::clFinish,
                api::clWaitForEvents, api::clBuildProgram, api::clCreateKernel>(table, slots);
  install<api::clRetainMemObject>(table, slots, retain_buffer);
  install<api::clReleaseMemObject>(table, slots, release_buffer);
  install<api::clSVMFree>(table, slots, free_svm);
  install<api::clCreateUserEvent>(table, slots, create_user_event);
  install_queue_hooks(table, slots);
}

}  // namespace gputime::opencl
