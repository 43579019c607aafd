#include "opencl/launch_counters.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "counters/patience.h"

namespace gputime::opencl {
namespace {

constexpr uint64_t kIntervalNs = 1'000'000;
constexpr uint32_t kSlots = 1024;
constexpr uint64_t kSecondNs = 1'000'000'000;
constexpr useconds_t kPollUs = 500;

// Releases the events that have ended, and says whether that was all.
bool all_ended(std::vector<cl_event>& events) {
  const auto ended = [](cl_event event) {
    if (status_of(event) > CL_COMPLETE) return false;
    forward<api::clReleaseEvent>(event);
    return true;
  };
  events.erase(std::remove_if(events.begin(), events.end(), ended), events.end());
  return events.empty();
}

// Calls `meanwhile` until the command has ended. Unlike clWaitForEvents, this can give up.
template <class Work>
void await(cl_event event, const char* awaited, const std::string& kernel, Work meanwhile) {
  if (status_of(event) <= CL_COMPLETE) return;
  forward<api::clFlush>(ask<api::clGetEventInfo, cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE));
  counters::await(awaited, kernel, [&] {
    meanwhile();
    return status_of(event) <= CL_COMPLETE;
  });
}

// Passes each sample to `take`, until one has ended after this moment.
template <class Take>
void drain_past_now(counters::PmSampler& sampler, Take take) {
  const uint64_t moment_ns = now_ns();
  for (bool past = false; !past;) {
    if (now_ns() - moment_ns > kSecondNs) throw std::runtime_error("The GPU gave no samples.");
    usleep(kPollUs);
    for (const counters::Sample& sample : sampler.drain()) {
      take(sample);
      past |= sample.end_ns > moment_ns;
    }
  }
}

}  // namespace

LaunchCounters::Turn::Turn(LaunchCounters& counters, const Queue& queue, const std::string& kernel,
                           const Shape* launch)
    : counters_(counters), lock_(counters.mutex_), queue_(queue), kernel_(kernel) {
  if (launch) {
    if (!queue.on_nvidia) {
      counters.chosen_.pass_over(kernel, "gputime reads the counters of NVIDIA GPUs only.");
    } else if (!all_ended(counters.user_events_)) {
      // Any command may depend on one, through others, and only the program can end it.
      counters.chosen_.pass_over(kernel, "It was launched while a user event was open.");
    } else {
      const auto choice = counters.chosen_.choose(kernel, nullptr, [&] { return *launch; });
      if (choice && choice->wanted) series_ = choice->series;
    }
  }
  if (series_ && counters.begin(queue, kernel)) return;
  series_.reset();
  counters.passing_++;
  lock_.unlock();
}

void LaunchCounters::Turn::enqueued(cl_event event, uint64_t call) {
  counters_.remember(event);
  if (!series_) return;
  counters_.stream_.add(Measured{call, *series_, 1});
  counters_.measure(queue_, kernel_, event, call);
}

LaunchCounters::Turn::~Turn() {
  if (!series_) {
    counters_.passing_--;
    return;
  }
  try {
    if (auto& sampler = counters_.devices_[queue_.device].sampler) sampler->stop();
  } catch (const std::runtime_error&) {  // the next start says why
  }
}

void LaunchCounters::add_user_event(cl_event event) {
  const std::lock_guard lock(mutex_);
  forward<api::clRetainEvent>(event);
  user_events_.push_back(event);
}

void LaunchCounters::release() {
  const std::scoped_lock lock(mutex_, commands_mutex_);
  devices_.clear();
  for (auto* events : {&user_events_, &commands_}) {
    for (const cl_event event : std::exchange(*events, {})) forward<api::clReleaseEvent>(event);
  }
}

void LaunchCounters::remember(cl_event event) {
  const std::lock_guard lock(commands_mutex_);
  if (commands_.size() > commands_limit_) {
    all_ended(commands_);
    commands_limit_ = 2 * commands_.size() + 64;
  }
  forward<api::clRetainEvent>(event);
  commands_.push_back(event);
}

bool LaunchCounters::begin(const Queue& queue, const std::string& kernel) {
  Counters& counters = devices_[queue.device];
  try {
    if (!counters.failure.empty()) throw std::runtime_error(counters.failure);
    if (!counters.sampler) {
      const std::string uuid = uuid_of(queue.handle);
      const counters::Gpu& gpu = counters.gpu.emplace(uuid);
      counters.sampler.emplace(gpu, chosen_.plan("opencl", uuid, gpu), kIntervalNs, kSlots);
    }
    counters::await("earlier work", kernel, [&] { return passing_ == 0; });
    for (const cl_event earlier : commands_) await(earlier, "earlier work", kernel, [] {});
    all_ended(commands_);
    counters.sampler->start();
    drain_past_now(*counters.sampler, [&](const auto& sample) { counters.idle_until_ns = sample.end_ns; });
    return true;
  } catch (const std::runtime_error& error) {
    fail(queue, kernel, error.what());
  }
  return false;
}

void LaunchCounters::measure(const Queue& queue, const std::string& kernel, cl_event event, uint64_t call) {
  Counters& counters = devices_[queue.device];
  counters::PmSampler& sampler = *counters.sampler;
  counters::Values sums(sampler.metrics.names.size());
  const uint64_t start_ns = counters.idle_until_ns;
  uint64_t end_ns = start_ns;
  bool whole = true;
  const auto add = [&](const counters::Sample& sample) {
    for (size_t i = 0; i < sums.size(); i++) sums[i] += sample.values[i];
    whole &= sample.start_ns == std::exchange(end_ns, sample.end_ns);
  };
  try {
    await(event, "launch", kernel, [&] {
      for (const counters::Sample& sample : sampler.drain()) add(sample);
    });
    drain_past_now(sampler, add);
    chosen_.require_no_strangers(uuid_of(queue.handle));
    if (!whole)
      return chosen_.pass_over(
          kernel, "Some of its samples were lost. Ask for fewer metrics, or use a quieter host.");
    stream_.add(Metric{call, stream_.intern("sampled_ns"), double(end_ns - start_ns)});
    chosen_.add(call, *counters.gpu, sampler.metrics, sums);
  } catch (const std::runtime_error& error) {
    fail(queue, kernel, error.what());
  }
}

void LaunchCounters::fail(const Queue& queue, const std::string& kernel, const char* failure) {
  Counters& counters = devices_[queue.device];
  counters.sampler.reset();
  chosen_.pass_over(kernel, counters.failure = failure);
}

}  // namespace gputime::opencl
