// Saves the cubins that the program loads. Sealing keeps the functions that were measured, and no more.
#pragma once

#include "cuda/vendor.h"

namespace gputime::cuda {

// Has CUPTI name each cubin as `save_binary` does, and announce it.
void watch_binaries();

void save_binary(const CUpti_ModuleResourceData& module);

}  // namespace gputime::cuda
