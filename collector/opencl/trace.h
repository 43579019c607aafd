// One process's OpenCL recording: commands wait here until their events have times.
#pragma once

#include <variant>

#include "callers/callers.h"
#include "opencl/buffers.h"
#include "opencl/launch_counters.h"
#include "opencl/queues.h"
#include "stream/source.h"

namespace gputime::opencl {

struct Command {
  cl_event event;  // we hold one reference
  uint64_t call;
  uint64_t call_start_ns;
  Queue queue;
  std::variant<Shape, Copy> work;
};

class Trace : public Source {
 public:
  // That of the present recording, begun on first use. Null if there is none, or it is over.
  static Trace* get() noexcept;

  Buffers buffers{stream};
  LaunchCounters launch_counters{stream};
  std::optional<callers::Callers> callers;

  Queue queue(cl_command_queue handle) { return Queues::all().get(stream, handle); }
  int32_t device_of(cl_context context) { return Queues::all().device_of(stream, context); }
  uint64_t next_call() { return ++calls_; }
  void await(const Command& command);

 private:
  explicit Trace(Recording& recording);
  void collect(bool last) override;
  bool is_settled() const override { return waiting_.empty(); }
  void detach() override;
  void record(const Command& command, bool completed);

  std::atomic<uint64_t> calls_{0};
  std::mutex mutex_;
  std::deque<Command> arrived_;
  // The rest belongs to the collecting thread.
  std::unordered_map<uint32_t, std::deque<Command>> waiting_;
  std::unordered_map<int32_t, Clock> tightest_clocks_;
  bool met_untimed_queue_ = false;
};

template <class Work>
void with_trace(Work&& work) noexcept {
  if (Trace* trace = Trace::get()) trace->stream.guarded([&] { work(*trace); });
}

}  // namespace gputime::opencl
