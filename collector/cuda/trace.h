// One recording's CUDA work.
#pragma once

#include "stream/recording.h"

namespace gputime::cuda {

// For a process that may have called cuInit already. If it has not, that call begins the trace.
void trace_if_started(Recording& recording) noexcept;

}  // namespace gputime::cuda
