// Memory from cuMemCreate, as in PyTorch's expandable segments and NCCL, for which CUPTI has no records.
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
