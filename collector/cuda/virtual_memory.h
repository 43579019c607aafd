// Memory from cuMemCreate, as in JAX, NCCL and PyTorch's expandable segments. CUPTI records it only
// when cuMemSetAccess opens a mapping of it, which is not once for each allocation; sealing drops those.
#pragma once

#include <map>

#include "cuda/vendor.h"
#include "stream/stream.h"

namespace gputime::cuda {

// Such memory lives until its handle is released and its last mapping is gone, in either order.
class VirtualMemory {
 public:
  static void watch();

  // Takes any driver call that has returned, and ignores those that watch did not ask for.
  void on_call(Stream& stream, CUpti_CallbackId id, const CUpti_CallbackData& call);

 private:
  struct Block {
    Memory row;
    int references;
  };

  void retain(CUmemGenericAllocationHandle handle);
  void release(Stream& stream, CUmemGenericAllocationHandle handle, uint64_t time_ns);

  std::mutex mutex_;
  std::map<CUmemGenericAllocationHandle, Block> blocks_;
  std::map<CUdeviceptr, CUmemGenericAllocationHandle> mappings_;
};

}  // namespace gputime::cuda
