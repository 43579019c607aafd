// Ends a program that is stuck inside CUPTI, since nothing can take a thread out of there.
#pragma once

#include "stream/stream.h"

namespace gputime::cuda {

class Watchdog {
 public:
  explicit Watchdog(Stream& stream);

  // See counters/patience.h.
  void watch(const char* awaited, const std::string& kernel);
  void rest();
  void retire() { retired_ = true; }

 private:
  void keep_watching();

  Stream& stream_;
  std::atomic<bool> retired_{false};
  std::mutex mutex_;
  const char* awaited_ = nullptr;
  std::string kernel_;
  uint64_t since_ns_ = 0;
};

}  // namespace gputime::cuda
