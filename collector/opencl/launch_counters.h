// --counters for OpenCL on NVIDIA GPUs: a chosen launch runs alone, and the samples around it are added up.
#pragma once

#include "counters/chosen_launches.h"
#include "counters/pm_sampler.h"
#include "opencl/queues.h"

namespace gputime::opencl {

class LaunchCounters {
 public:
  explicit LaunchCounters(Stream& stream) : stream_(stream) {}

  // One call that enqueues a command, from before the driver has it until it may be followed.
  class Turn {
   public:
    Turn(LaunchCounters& counters, const Queue& queue, const std::string& kernel, const Shape* launch);
    Turn(const Turn&) = delete;
    ~Turn();

    // If the launch is measured, waits for it.
    void enqueued(cl_event event, uint64_t call);

   private:
    LaunchCounters& counters_;
    std::unique_lock<std::mutex> lock_;  // a measured launch keeps it
    const Queue queue_;
    const std::string kernel_;
    std::optional<uint32_t> series_;
  };

  void add_user_event(cl_event event);
  // Gives the counters back.
  void release();

 private:
  struct Counters {
    std::optional<counters::Gpu> gpu;
    std::optional<counters::PmSampler> sampler;
    uint64_t idle_until_ns = 0;  // the end of the last sample before the launch
    std::string failure;         // for good
  };

  bool begin(const Queue& queue, const std::string& kernel);
  void measure(const Queue& queue, const std::string& kernel, cl_event event, uint64_t call);
  void fail(const Queue& queue, const std::string& kernel, const char* failure);
  void remember(cl_event event);

  Stream& stream_;
  std::mutex mutex_;
  std::atomic<int> passing_{0};
  counters::ChosenLaunches chosen_{stream_};
  std::map<int32_t, Counters> devices_;
  std::vector<cl_event> user_events_;

  std::mutex commands_mutex_;
  std::vector<cl_event> commands_;  // all that may be unfinished
  size_t commands_limit_ = 0;
};

}  // namespace gputime::opencl
