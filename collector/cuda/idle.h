// Waiting for a context's work in ways that can give up, as cuCtxSynchronize cannot.
#pragma once

#include "cuda/vendor.h"

namespace gputime::cuda {

// A point after all work so far. On a driver before 12.5, asking whether it is reached waits until it is.
// The context must be current.
class Mark {
 public:
  explicit Mark(CUcontext context);
  Mark(const Mark&) = delete;
  ~Mark();

  bool reached() const;

 private:
  CUevent event_ = nullptr;
  bool recorded_;
};

// Throws once the recorder has lost patience: see counters/patience.h. The context must be current.
void await_idle(CUcontext context, const char* awaited, const std::string& kernel);

// Whether the work has ended, or does within a millisecond.
bool is_idle(CUcontext context);

}  // namespace gputime::cuda
