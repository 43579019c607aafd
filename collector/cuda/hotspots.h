// --hotspots: PC sampling, from a context's start to its end, or only while the chosen launches run.
#pragma once

#include "counters/pc_sampler.h"
#include "cuda/launch_gate.h"
#include "stream/recording.h"

namespace gputime::cuda {

class Hotspots : public Instrument {
 public:
  explicit Hotspots(LaunchGate& gate) : gate_(gate) {}

  void on_context(CUcontext context) override;
  // Once the recording has paused, only the launches within it may be sampled.
  bool chooses() const override { return chooses_ || recording_.has_paused(); }
  bool admit(const Planned& launch) override;
  void ended(bool succeeded) override;
  void stop() override;
  void collect(bool last) override;
  void release(CUcontext context) override;
  void drain() override;

 private:
  struct Sampler {
    std::unique_ptr<counters::PcSampler> sampler;  // null once it has failed
    uint32_t device;
    bool running = false;
  };

  // Runs a step that may stall, and gives the sampler up if it fails.
  template <class Step>
  void attempt(Sampler& sampler, Step step);
  void turn(Sampler& sampler, bool on);
  void take_samples(Sampler& sampler);

  LaunchGate& gate_;
  const Recording& recording_ = *Recording::current();
  bool chooses_ = false, lost_samples_ = false;
  Measured admitted_{};
  std::string kernel_;  // of that launch

  std::mutex mutex_;  // for the rest, against `drain`
  std::map<CUcontext, Sampler> samplers_;
  counters::Tallies tallies_{gate_.stream};
  uint64_t saved_ns_ = 0, save_after_ns_ = 500'000'000;
};

}  // namespace gputime::cuda
