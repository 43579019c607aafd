#include "cuda/launch_counters.h"

#include <utility>

#include "cuda/device.h"
#include "cuda/subscriber.h"

namespace gputime::cuda {
namespace {

// A killed process loses the counts of this long.
constexpr uint64_t kLongestBatchNs = 400'000'000;
// Running this many alone for nothing takes as long as a stop and a start.
constexpr int kMostUnwanted = 20;

}  // namespace

bool LaunchCounters::admit(const Planned& launch) {
  unwanted_in_a_row_ = launch.wanted ? 0 : std::min(unwanted_in_a_row_, kMostUnwanted) + 1;
  const bool rides_along = running_ && running_->profiler->context == launch.context &&
                           running_->profiler->metrics.passes == 1 && unwanted_in_a_row_ <= kMostUnwanted;
  if (!(launch.wanted || rides_along) || !start(launch)) return false;
  pending_.push_back(launch);
  return true;
}

void LaunchCounters::ended(bool succeeded) {
  gate_.watchdog.rest();
  pending_.back().launch.end_ns = subscriber.timestamp_ns();
  if (!succeeded) pending_.pop_back();
  if (!succeeded || pending_.size() == counters::RangeProfiler::kMostLaunches) stop();
}

// Tracing adds instructions to each kernel, and counters that patch the kernel too then read zero.
void LaunchCounters::trace_kernels(bool on) {
  if (std::exchange(tracing_kernels_, on) == on) return;
  constexpr auto kKernels = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  on ? subscriber.enable(kKernels) : subscriber.disable(kKernels);
}

bool LaunchCounters::start(const Planned& launch) {
  const CUcontext context = launch.context;
  const int32_t device = launch.shape.device;
  if (running_ && running_->profiler->context != context) stop();
  Counters& counters = devices_[device];
  try {
    if (!counters.failure.empty()) throw std::runtime_error(counters.failure);
    if (!counters.gpu) {
      const std::string uuid = uuid_of(device);
      counters.names = gate_.chosen.plan("cuda", uuid, counters.gpu.emplace(uuid));
    }
    // A start waits for the context too, but cannot give up.
    if (!running_) gate_.await_earlier_work(context, launch.kernel);
    gate_.watchdog.watch("stuck launch", launch.kernel);
    if (running_) return true;
    if (!counters.profiler || counters.profiler->context != context) {
      counters.profiler.reset();
      counters.profiler = std::make_unique<counters::RangeProfiler>(context, *counters.gpu, counters.names);
    }
    trace_kernels(false);
    counters.profiler->start();
    running_ = &counters;
    running_since_ns_ = now_ns();
    return true;
  } catch (const std::runtime_error& error) {
    gate_.watchdog.rest();
    counters.profiler.reset();
    gate_.chosen.pass_over(launch.kernel, counters.failure = error.what());
    trace_kernels(true);
    return false;
  }
}

void LaunchCounters::stop() {
  if (!running_) return;
  Counters& counters = *std::exchange(running_, nullptr);
  const size_t passes = counters.profiler->metrics.passes;
  std::vector<counters::Values> counted;
  std::string failure = "CUPTI gave no counts that match its launches. A newer driver may help.";
  try {
    counted = counters.profiler->stop();
    if (counted.empty() && !pending_.empty()) throw std::runtime_error(failure);
  } catch (const std::runtime_error& error) {
    failure = counters.failure = error.what();
    counters.profiler.reset();
  }
  std::vector<Planned> launches = std::exchange(pending_, {});
  for (size_t i = 0; i < launches.size(); i++) {
    auto& [kernel, context, launch, shape, series, wanted] = launches[i];
    if (counted.size() != launches.size()) {
      gate_.chosen.pass_over(kernel, failure);
    } else {
      launch.start_ns = launch.end_ns - uint64_t(counted[i][0]);  // the plan begins with the duration
      gate_.stream.add(Measured{launch.call, series, uint32_t(passes)});
      if (wanted) gate_.chosen.add(launch.call, *counters.gpu, counters.profiler->metrics, counted[i]);
    }
    gate_.stream.add(launch, shape);
  }
  trace_kernels(true);
}

void LaunchCounters::collect(bool last) {
  if (last || now_ns() - running_since_ns_ > kLongestBatchNs) stop();
}

void LaunchCounters::release(CUcontext context) {
  stop();
  for (auto& [device, counters] : devices_) {
    if (counters.profiler && (!context || counters.profiler->context == context)) counters.profiler.reset();
  }
}

}  // namespace gputime::cuda
