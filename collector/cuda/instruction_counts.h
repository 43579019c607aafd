// --instructions: CUPTI patches each chosen launch's kernel to count, and the launch is waited for.
//
// Nothing that runs on the GPU is traced meanwhile. CUPTI 12.9 and 13.4 deadlock if their thread that
// gathers such records wakes while a kernel is patched or loaded, and a traced kernel counts zeros or
// crashes.
#pragma once

#include "counters/sass_counter.h"
#include "cuda/launch_gate.h"

namespace gputime::cuda {

class InstructionCounts : public Instrument {
 public:
  explicit InstructionCounts(LaunchGate& gate);

  bool admit(const Planned& launch) override;
  void ended(bool succeeded) override;
  void stop() override;
  void collect(bool last) override;
  void release(CUcontext context) override;

 private:
  struct Counter {
    std::optional<counters::SassCounter> counter;
    std::set<CUcontext> contexts;  // that it has counted in
    std::string failure;           // for good
  };

  void end_tracing();
  void switch_off();
  void save();

  LaunchGate& gate_;
  std::map<int32_t, Counter> devices_;
  std::optional<Planned> running_;  // outlasts its call only if it was given up on
  bool tracing_ = true;

  // What is not yet in the stream. The first call of each series stands for the rest in the tallies.
  counters::Tallies tallies_{gate_.stream};
  std::vector<Measured> measured_;
  std::map<uint32_t, uint64_t> first_calls_;
  uint64_t saved_ns_ = 0;
};

}  // namespace gputime::cuda
