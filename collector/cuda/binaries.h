// Saves the cubins that the program loads. Sealing keeps the functions that were measured, and no more.
#pragma once

#include <mutex>
#include <set>

#include "cuda/vendor.h"

namespace gputime::cuda {

class Binaries {
 public:
  // Has CUPTI name each cubin as `save` does, and announce it. `late` is after CUDA has started.
  static void watch(bool late);

  void save(const std::string& streams, CUpti_CallbackId event, const CUpti_ModuleResourceData& module);

 private:
  std::mutex mutex_;
  std::set<uint32_t> seen_;
};

}  // namespace gputime::cuda
