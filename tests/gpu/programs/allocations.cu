// Holds 64 MiB until a reset; then 2 + 4 + 8 + 16 + 64 MiB at once, and leaves the 2.
#include <cuda.h>

constexpr size_t kMiB = 1 << 20;

int main() {
  void *reset, *left, *pooled, *managed, *pinned;
  cudaMalloc(&reset, 64 * kMiB);
  cudaDeviceReset();

  cudaMalloc(&left, 2 * kMiB);
  cudaMallocAsync(&pooled, 4 * kMiB, 0);
  cudaMallocManaged(&managed, 8 * kMiB);
  cudaArray_t array;
  const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  cudaMallocArray(&array, &floats, 2048, 2048);
  CUmemAllocationProp where{};
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle;
  CUdeviceptr mapped;
  cuMemCreate(&handle, 64 * kMiB, &where, 0);
  cuMemAddressReserve(&mapped, 64 * kMiB, 0, 0, 0);
  cuMemMap(mapped, 64 * kMiB, 0, handle, 0);
  const CUmemAccessDesc access{where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  cuMemSetAccess(mapped, 64 * kMiB, &access, 1);
  cuMemRelease(handle);

  cudaMallocHost(&pinned, kMiB);
  cudaMemcpy(left, pinned, kMiB, cudaMemcpyHostToDevice);
  cudaMemset(left, 0, 1000);
  cudaMemcpy(pooled, left, 2000, cudaMemcpyDeviceToDevice);
  cudaDeviceSynchronize();

  cuMemUnmap(mapped, 64 * kMiB);
  cudaFreeArray(array);
  cudaFree(managed);
  cudaFreeAsync(pooled, 0);
  cudaFreeHost(pinned);
  return cudaDeviceSynchronize();
}
