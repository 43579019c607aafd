#include "cuda/instruction_counts.h"

#include <utility>

#include "cuda/device.h"
#include "cuda/idle.h"
#include "cuda/subscriber.h"

namespace gputime::cuda {
namespace {

// A killed process loses the counts of this long.
constexpr uint64_t kLongestBatchNs = 1'000'000'000;

}  // namespace

// CUPTI patches nothing unless kernels were traced when the process began to use the GPU.
InstructionCounts::InstructionCounts(LaunchGate& gate) : gate_(gate) {
  subscriber.enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

void InstructionCounts::end_tracing() {
  if (std::exchange(tracing_, false)) subscriber.disable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

bool InstructionCounts::admit(const Planned& launch) {
  stop();
  if (!launch.wanted) return false;
  auto& [counter, contexts, failure] = devices_[launch.shape.device];
  try {
    if (!failure.empty()) throw std::runtime_error(failure);
    if (running_) return false;
    if (!counter) {
      const std::string uuid = uuid_of(launch.shape.device);
      const counters::Gpu gpu(uuid);
      counter.emplace(gate_.stream, gpu, gate_.chosen.plan("cuda", uuid, gpu));
    }
    gate_.await_earlier_work(launch.context, launch.kernel);
    contexts.insert(launch.context);
    counter->start(launch.context);
    running_ = launch;
    return true;
  } catch (const std::runtime_error& error) {
    gate_.chosen.pass_over(launch.kernel, failure = error.what());
    return false;
  }
}

void InstructionCounts::ended(bool succeeded) {
  const Planned launch = *running_;
  auto& [counter, contexts, failure] = devices_[launch.shape.device];
  try {
    await_idle(launch.context, "launch", launch.kernel);
  } catch (const std::runtime_error& error) {
    return gate_.chosen.pass_over(launch.kernel, failure = error.what());
  }
  try {
    const auto known = first_calls_.find(launch.series);
    const uint64_t first = known == first_calls_.end() ? launch.launch.call : known->second;
    if (succeeded && counter->read(launch.context, first, tallies_)) {
      first_calls_[launch.series] = first;
      measured_.push_back({launch.launch.call, launch.series, 1});
    } else if (succeeded) {
      gate_.chosen.pass_over(launch.kernel, "no counts");
    }
  } catch (const std::runtime_error& error) {
    gate_.chosen.pass_over(launch.kernel, vendor.cuCtxSynchronize() == CUDA_SUCCESS ? error.what() : "fault");
  }
  switch_off();
  collect(tallies_.are_many());  // the collecting thread may never get its turn
}

// Only once the kernel has ended: this frees the memory that it counts in.
void InstructionCounts::switch_off() {
  const Planned launch = *std::exchange(running_, std::nullopt);
  auto& [counter, contexts, failure] = devices_[launch.shape.device];
  try {
    counter->stop(launch.context);
  } catch (const std::runtime_error& error) {
    if (vendor.cuCtxSynchronize() == CUDA_SUCCESS) failure = error.what();
  }
}

void InstructionCounts::stop() {
  end_tracing();
  if (running_ && is_idle(running_->context)) switch_off();
}

void InstructionCounts::collect(bool last) {
  if (last || now_ns() - saved_ns_ > kLongestBatchNs) save();
}

void InstructionCounts::save() {
  tallies_.save();
  if (!measured_.empty()) gate_.stream.add(measured_.data(), measured_.size());
  measured_.clear();
  first_calls_.clear();
  saved_ns_ = now_ns();
}

void InstructionCounts::release(CUcontext context) {
  // With CUPTI 13.4, the next kernel that is patched on the device would hang or crash.
  for (auto& [device, counter] : devices_) {
    if (counter.contexts.count(context)) counter.failure = "destroyed context";
  }
  if (running_ && running_->context == context) running_.reset();
  save();
}

}  // namespace gputime::cuda
