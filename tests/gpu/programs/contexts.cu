// Launches a kernel in each of two contexts. Usage: contexts reset|beside
#include <cuda.h>

__device__ void spin() {
  for (long long start = clock64(); clock64() - start < 1000000;) {
  }
}
__global__ void before() { spin(); }
__global__ void after() { spin(); }

int main(int, char** argv) {
  before<<<128, 128>>>();
  cudaDeviceSynchronize();
  CUcontext second;
  argv[1][0] == 'r' ? int(cudaDeviceReset()) : int(cuCtxCreate_v4(&second, nullptr, 0, 0));
  after<<<128, 128>>>();
  return cudaDeviceSynchronize();
}
