// Waiting for a context's work in ways that can give up, as cuCtxSynchronize cannot.
#pragma once

#include "cuda/vendor.h"

namespace gputime::cuda {

// Throws once the recorder has lost patience: see counters/patience.h. The context must be current.
void await_idle(CUcontext context, const char* awaited, const std::string& kernel);

// Whether the work has ended, or does within a millisecond.
bool is_idle(CUcontext context);

}  // namespace gputime::cuda
