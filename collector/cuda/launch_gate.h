// Stands before CUDA's launches under a depth, and lets the chosen ones through to its instrument, alone.
#pragma once

#include <memory>

#include "counters/chosen_launches.h"
#include "cuda/instrument.h"
#include "cuda/watchdog.h"

namespace gputime::cuda {

class LaunchGate {
 public:
  explicit LaunchGate(Stream& stream);

  // Takes the callback of any driver call.
  void on_call(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void on_context(CUcontext context);
  void collect(bool last);
  void release(CUcontext context);

  // For instruments: waits until no other thread is inside a launch, and then for the context's work.
  void await_launches(const std::string& kernel);
  void await_earlier_work(CUcontext context, const std::string& kernel);

  Stream& stream;
  counters::ChosenLaunches chosen{stream};
  Watchdog watchdog{stream};

 private:
  // What a call that may launch kernels does to the rest.
  enum Role : uint8_t { kNone, kLaunches, kBeginsCapture, kEndsCapture };

  void enter(CUpti_CallbackId id, const CUpti_CallbackData& call);
  template <class Config>
  void offer(const CUpti_CallbackData& call, CUfunction function, const Config& config);
  void leave(CUpti_CallbackId id, const CUpti_CallbackData& call);

  std::vector<Role> roles_;
  std::unique_ptr<Instrument> instrument_;

  // A measured launch holds this until it has ended. The others take it to get in, and count as passing.
  std::timed_mutex mutex_;
  std::atomic<int> passing_{0};
  int captures_ = 0;
};

}  // namespace gputime::cuda
