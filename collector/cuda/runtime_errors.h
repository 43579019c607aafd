// Whether CUPTI records the runtime's launch calls, which are wanted only for their errors.
//
// CUDA 12's runtime refuses a bad launch itself, so they are needed. CUDA 13's leaves that to the driver,
// whose calls we watch anyway, and the records would add 3% to a launch. The two show themselves by how
// they load a kernel. Callbacks are no way out: with runtimes 12.4 and 12.6, a program whose first call
// is a bad launch crashes when its launch callback is on.
#pragma once

#include <atomic>
#include <vector>

#include "cuda/vendor.h"

namespace gputime::cuda {

class RuntimeErrors {
 public:
  // Starts with the records on.
  void watch();
  // A kernel was loaded as CUDA 13 does it.
  void relax();
  // A kernel was loaded as CUDA 12 does it, or something failed. This is for good.
  void insist();

 private:
  enum State { kUndecided, kRelaxed, kInsisted };

  void record_calls(bool on);

  std::vector<CUpti_CallbackId> calls_;
  std::atomic<State> state_{kUndecided};
};

}  // namespace gputime::cuda
