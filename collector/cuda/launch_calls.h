// The calls that launch kernels, timed in callbacks. CUPTI's own records of them, which go through both
// the runtime and the driver, made a launch 6% slower on an H100.
#pragma once

#include <vector>

#include "cuda/vendor.h"
#include "stream/stream.h"

namespace gputime::cuda {

class LaunchCalls {
 public:
  explicit LaunchCalls(Stream& stream) : stream_(stream) {}

  void watch();

  // Takes the callback of any call, and ignores those that watch did not ask for.
  void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& call);

  // Moves the calls into the stream. To be called about ten times a second.
  void collect();

 private:
  // Each thread has one to itself, as far as they go round, so that launches do not wait for the stream.
  struct alignas(64) Shelf {
    std::mutex mutex;
    std::vector<Call> rows;
  };

  template <class Config>
  void on_launch(CUpti_CallbackId id, const CUpti_CallbackData& call, CUfunction function,
                 const Config* config);
  void on_lookup(CUpti_CallbackId id, const CUpti_CallbackData& call, const char* kernel);
  void on_runtime_launch(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void shelve(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& call);
  void empty(Shelf& shelf);
  void watch_runtime(bool on);

  Stream& stream_;
  Shelf shelves_[64];
  std::atomic<uint64_t> recent_calls_{0};
  std::vector<CUpti_CallbackId> runtime_launches_;
  std::atomic<bool> watching_runtime_{false}, has_failed_{false};
};

}  // namespace gputime::cuda
