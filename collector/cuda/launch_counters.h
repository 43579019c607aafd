// --counters for CUDA: the range profiler runs while the chosen launches are made, and only then.
#pragma once

#include "counters/range_profiler.h"
#include "cuda/launch_gate.h"

namespace gputime::cuda {

class LaunchCounters : public Instrument {
 public:
  explicit LaunchCounters(LaunchGate& gate) : gate_(gate) {}

  bool admit(const Planned& launch) override;
  void ended(bool succeeded) override;
  void stop() override;
  void collect(bool last) override;
  void release(CUcontext context) override;

 private:
  struct Counters {
    std::optional<counters::Gpu> gpu;
    std::string names;
    std::unique_ptr<counters::RangeProfiler> profiler;
    std::string failure;  // for good
  };

  void trace_kernels(bool on);
  bool start(const Planned& launch);

  LaunchGate& gate_;
  std::map<uint32_t, Counters> devices_;
  Counters* running_ = nullptr;
  uint64_t running_since_ns_ = 0;
  std::vector<Planned> pending_;
  int unwanted_in_a_row_ = 0;
  bool tracing_kernels_ = true;
};

}  // namespace gputime::cuda
