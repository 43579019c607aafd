// Our subscription to CUPTI, the same over both generations of its interface.
//
// A library that is linked to CUPTI and loads after ours binds to our copy. Under the old interface
// it can then take our buffers; the newer one, tied to a subscriber, refuses it.
#pragma once

#include <atomic>

#include "cuda/vendor.h"

namespace gputime::cuda {

class Subscriber {
 public:
  using RecordHandler = void (*)(const CUpti_Activity&);

  // Throws if CUPTI refuses. There is one subscriber a process, which stays until it is finalized.
  void subscribe(CUpti_CallbackFunc on_callback, RecordHandler on_record);
  void finalize();
  void forget() { subscribed_ = false; }

  void enable(CUpti_ActivityKind kind) const;
  void disable(CUpti_ActivityKind kind) const;
  void record_calls(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on) const;
  // CUPTI refuses the calls that it has names for, but that the driver is too old to have.
  void enable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool needed = true) const;
  void disable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id) const;
  void disable_callbacks() const;

  bool is_newer() const { return newer_; }
  // Zero if CUPTI does not answer.
  uint64_t timestamp_ns() const;
  // Records lost since the last call.
  size_t take_dropped() const;

 private:
  void set_flag(CUpti_ActivityAttribute flag) const;
  void read_and_return(uint8_t* buffer, size_t size, size_t valid_bytes) const;

  CUpti_SubscriberHandle handle_ = nullptr;
  RecordHandler on_record_ = nullptr;
  std::atomic<bool> subscribed_{false};
  bool newer_ = false, on_realtime_clock_ = false;
};

extern Subscriber subscriber;

}  // namespace gputime::cuda
