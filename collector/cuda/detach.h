// Lets go of CUPTI in a process that runs on. Only cuptiFinalize gives launches their old speed back, but it
// crashes threads that are in the driver meanwhile, even if it is called as a call returns.
#pragma once

#include "cuda/vendor.h"

namespace gputime::cuda {

// Listens for a moment, while the records of calls are on.
bool other_threads_make_calls();
// Flushes without force until all records so far have come, or a second has passed. Says whether they have.
bool flush_gently();
void finalize();

// For each callback and each record.
void overhear(CUpti_CallbackId id = 0, const CUpti_CallbackData* call = nullptr);

}  // namespace gputime::cuda
