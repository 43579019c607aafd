#include "opencl/trace.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace gputime::opencl {
namespace {

constexpr const char* kTooLate =
    "OpenCL work could not be timed, as its queue was made before gputime could be loaded. Import gputime "
    "before the first OpenCL call, or make the queue with profiling on.";

struct Start {
  std::mutex mutex;
  std::atomic<const Recording*> tried_for{nullptr};
  std::atomic<Trace*> trace{nullptr};
} process;

int64_t offset_ns(const Clock& clock) { return clock.monotonic_ns - clock.source_ns; }

}  // namespace

Trace::Trace(Recording& recording) : Source(recording, "opencl") {
  if (recording.callers) callers.emplace(stream);
  recording.follow(stream);
  start();
}

Trace* Trace::get() noexcept {
  Recording* recording = Recording::wanted();
  if (!recording || recording->is_over()) return nullptr;
  if (process.tried_for == recording) return process.trace;
  const std::lock_guard lock(process.mutex);
  if (process.tried_for == recording) return process.trace;
  // A forked child abandons its parent's trace, whose locks may be held, and begins its own.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { new (&process) Start; });
  process.trace = nullptr;
  try {
    process.trace = new Trace(*recording);
  } catch (const std::exception& error) {
    complain("OpenCL", error.what());
  }
  process.tried_for = recording;
  return process.trace;
}

void Trace::detach() {
  launch_counters.release();
  if (callers) callers->forget();
}

void Trace::await(const Command& command) {
  const std::lock_guard lock(mutex_);
  arrived_.push_back(command);
}

void Trace::collect(bool last) {
  const uint64_t now = now_ns();
  stream.add(Clock{kUnknown, now, now, now_ns(CLOCK_REALTIME)});

  std::deque<Command> arrived;
  {
    const std::lock_guard lock(mutex_);
    arrived.swap(arrived_);
  }
  for (; !arrived.empty(); arrived.pop_front()) waiting_[arrived.front().queue.id].push_back(arrived.front());

  const auto settle = [&](const Command& command) {
    const cl_int status = status_of(command.event);
    if (status > CL_COMPLETE && !last) return false;
    record(command, status == CL_COMPLETE);
    forward<api::clReleaseEvent>(command.event);
    return true;
  };
  for (auto queue = waiting_.begin(); queue != waiting_.end();) {
    std::deque<Command>& commands = queue->second;
    if (commands.front().queue.in_order) {
      while (!commands.empty() && settle(commands.front())) commands.pop_front();
    } else {
      commands.erase(std::remove_if(commands.begin(), commands.end(), settle), commands.end());
    }
    queue = commands.empty() ? waiting_.erase(queue) : std::next(queue);
  }

  for (const auto& [device, clock] : tightest_clocks_) stream.add(clock);
  tightest_clocks_.clear();
}

void Trace::record(const Command& command, bool completed) {
  const auto time_ns = [&](cl_profiling_info moment) {
    return completed ? ask<api::clGetEventProfilingInfo, cl_ulong>(command.event, moment) : 0;
  };
  const uint64_t queued_ns = time_ns(CL_PROFILING_COMMAND_QUEUED),
                 start_ns = time_ns(CL_PROFILING_COMMAND_START), end_ns = time_ns(CL_PROFILING_COMMAND_END);
  if (completed && end_ns == 0) {
    if (!std::exchange(met_untimed_queue_, true) && recording.is_block) stream.note("failure", kTooLate);
    return stream.drop(1);
  }

  // clGetDeviceAndHostTimer fails on PoCL and NVIDIA. But a command is queued after its call starts,
  // and the command for which the two lie closest gives the offset between the clocks.
  if (queued_ns != 0) {
    const Clock clock{command.queue.device, command.call_start_ns, queued_ns, 0};
    Clock& tightest = tightest_clocks_.emplace(command.queue.device, clock).first->second;
    if (offset_ns(clock) > offset_ns(tightest)) tightest = clock;
  }

  if (const Shape* shape = std::get_if<Shape>(&command.work)) {
    stream.add(Launch{start_ns, end_ns, command.call, 0, command.queue.id}, *shape);
  } else {
    const Copy& copy = std::get<Copy>(command.work);
    stream.add(Copy{start_ns, end_ns, command.call, copy.bytes, command.queue.device, command.queue.id,
                    copy.direction, copy.host_memory, command.queue.context, copy.asynchronous, false,
                    false});
  }
}

}  // namespace gputime::opencl
