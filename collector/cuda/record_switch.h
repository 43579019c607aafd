// Has CUPTI's records on for as long as a recording needs them, and a little longer: turning them on or off
// takes milliseconds, and sealing drops what lies outside the recording.
#pragma once

#include "stream/recording.h"

namespace gputime::cuda {

class RecordSwitch {
 public:
  explicit RecordSwitch(Recording& recording) : recording_(recording) {}

  void begin(bool late);
  // For cudaProfilerStart and cudaProfilerStop.
  void set_paused(bool paused);
  // From time to time.
  void follow();
  void end_work();
  // For good: see record_calls.
  void end_calls();

 private:
  void set(bool on);

  Recording& recording_;
  std::mutex mutex_;
  bool on_ = false, late_ = false, calls_ended_ = false;
  uint64_t needed_ns_ = 0;
};

}  // namespace gputime::cuda
