#include "cuda/hotspots.h"

#include <sstream>
#include <utility>

#include "cuda/device.h"
#include "cuda/idle.h"

namespace gputime::cuda {
namespace {

// Saves grow rarer up to this, so that a long run's stream stays small and a kill loses a small share.
constexpr uint64_t kRarestSaveNs = 60'000'000'000;

}  // namespace

template <class Step>
void Hotspots::attempt(Sampler& sampler, Step step) {
  try {
    step();
  } catch (const std::runtime_error& error) {
    gate_.chosen.pass_over("", error.what());
    sampler.running = false;
    sampler.sampler.reset();
  }
  gate_.watchdog.rest();
}

void Hotspots::on_context(CUcontext context) {
  uint32_t device = 0;
  if (vendor.cuptiGetDeviceId(context, &device) != CUPTI_SUCCESS) return;
  gate_.await_launches("");
  const std::lock_guard lock(mutex_);
  for (const auto& [other, sampler] : samplers_) {
    if (sampler.device == device) return gate_.chosen.pass_over("", "second context");
  }
  Sampler& sampler = samplers_[context] = {nullptr, device};
  attempt(sampler, [&] {
    uint32_t period = 0;
    std::istringstream(gate_.chosen.plan_sampling(uuid_of(device))) >> period >> chooses_;
    gate_.watchdog.watch("stuck sampler", "");
    sampler.sampler = std::make_unique<counters::PcSampler>(gate_.stream, context, period);
    turn(sampler, !chooses());
  });
}

void Hotspots::turn(Sampler& sampler, bool on) {
  if (!sampler.sampler || sampler.running == on) return;
  gate_.watchdog.watch("stuck sampler", "");
  on ? sampler.sampler->start() : sampler.sampler->stop();
  sampler.running = on;
  if (!on) take_samples(sampler);
}

bool Hotspots::admit(const Planned& launch) {
  const std::lock_guard lock(mutex_);
  const auto found = samplers_.find(launch.context);
  if (!launch.wanted || found == samplers_.end() || !found->second.sampler) return false;
  Sampler& sampler = found->second;
  attempt(sampler, [&] {
    if (!sampler.running) gate_.await_earlier_work(launch.context, launch.kernel);
    turn(sampler, true);
  });
  admitted_ = {launch.launch.call, launch.series, 1};
  kernel_ = launch.kernel;
  return sampler.running;
}

void Hotspots::ended(bool succeeded) {
  if (succeeded) gate_.stream.add(admitted_);
}

void Hotspots::stop() {
  if (!chooses()) return;
  const std::lock_guard lock(mutex_);
  for (auto& [context, sampler] : samplers_) {
    if (!sampler.running) continue;
    attempt(sampler, [&, context = context, &sampler = sampler] {
      const counters::Current current(context);
      await_idle(context, "launch", kernel_);
      turn(sampler, false);
    });
  }
}

void Hotspots::take_samples(Sampler& sampler) {
  if (!sampler.sampler->drain(tallies_) && !std::exchange(lost_samples_, true))
    gate_.stream.add(Unmeasured{0, gate_.stream.intern("lost samples")});
}

void Hotspots::drain() {
  const std::lock_guard lock(mutex_);
  for (auto& [context, sampler] : samplers_) {
    try {
      if (sampler.running) take_samples(sampler);
    } catch (const std::runtime_error&) {  // the stop meets it again, with no launch beside it
    }
  }
  if (now_ns() - saved_ns_ < save_after_ns_ && !tallies_.are_many()) return;
  tallies_.save();
  saved_ns_ = now_ns();
  save_after_ns_ = std::min(save_after_ns_ * 9 / 8, kRarestSaveNs);
}

void Hotspots::collect(bool last) {
  if (last) release(nullptr);
}

void Hotspots::release(CUcontext context) {
  gate_.await_launches("");
  const std::lock_guard lock(mutex_);
  for (auto entry = samplers_.begin(); entry != samplers_.end();) {
    Sampler& sampler = entry->second;
    const bool ends = !context || entry->first == context;
    if (ends) attempt(sampler, [&] { turn(sampler, false); });
    tallies_.save();
    entry = ends ? samplers_.erase(entry) : std::next(entry);
  }
}

}  // namespace gputime::cuda
