// NVIDIA's occupancy calculator, which comes only as a header, for gputime.vendors.nvidia.occupancy.
#include <cuda_occupancy.h>

#include <climits>

#include "stream/export.h"

// `device` holds the limits in the order read below. `out` gets the blocks that an SM has room for by
// warps, registers, shared memory and its block limit, then the shared bytes that a block takes.
// Returns zero, or the calculator's error: it does not know every device.
GPUTIME_EXPORT int gputime_block_limits(const int* device, int block_threads, int registers, int shared_bytes,
                                        int* out) {
  cudaOccDeviceProp properties;
  properties.computeMajor = *device++;
  properties.computeMinor = *device++;
  properties.numSms = *device++;
  properties.warpSize = *device++;
  properties.maxThreadsPerBlock = *device++;
  properties.maxThreadsPerMultiprocessor = *device++;
  properties.regsPerBlock = *device++;
  properties.regsPerMultiprocessor = *device++;
  properties.sharedMemPerBlock = *device++;
  properties.sharedMemPerBlockOptin = *device++;
  properties.reservedSharedMemPerBlock = *device++;
  properties.sharedMemPerMultiprocessor = *device++;

  // The kernel did launch, so whatever shared memory it used, it had opted in to.
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = INT_MAX;
  kernel.numRegs = registers;
  kernel.shmemLimitConfig = properties.computeMajor >= 7 ? FUNC_SHMEM_LIMIT_OPTIN : FUNC_SHMEM_LIMIT_DEFAULT;
  kernel.maxDynamicSharedSizeBytes = shared_bytes;

  const cudaOccDeviceState state;
  cudaOccResult result{};
  const cudaOccError error = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &kernel, &state,
                                                                     block_threads, shared_bytes);
  *out++ = result.blockLimitWarps;
  *out++ = result.blockLimitRegs;
  *out++ = result.blockLimitSharedMem;
  *out++ = result.blockLimitBlocks;
  *out++ = result.allocatedSharedMemPerBlock;
  return error;
}
