// Kernels that each run into another limit, launched in each of the ways there are.
template <int kValues>
__device__ void churn(float* out, int trips) {
  float x[kValues];
#pragma unroll
  for (int i = 0; i < kValues; i++) x[i] = out[i + threadIdx.x];
  for (int t = 0; t < trips; t++) {
#pragma unroll
    for (int i = 0; i < kValues; i++) x[i] = x[i] * x[(i + 1) % kValues] + 1;
  }
#pragma unroll
  for (int i = 0; i < kValues; i++) out[i + threadIdx.x] = x[i];
}

__global__ void many_registers(float* out, int trips) { churn<150>(out, trips); }
__global__ void __launch_bounds__(1024, 2) spills(float* out, int trips) { churn<100>(out, trips); }
__global__ void odd_block() {}
__global__ void opted_in() {}
__global__ void carved_out() {}
__global__ void extended() {}
__global__ void cooperative() {}

int main() {
  float* out;
  cudaMalloc(&out, 1 << 20);
  many_registers<<<1024, 128>>>(out, 10);
  spills<<<1024, 256>>>(out, 10);
  odd_block<<<1024, dim3(35, 20)>>>();
  cudaFuncSetAttribute(opted_in, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10);
  opted_in<<<1024, 128, 60 << 10>>>();
  cudaFuncSetAttribute(carved_out, cudaFuncAttributePreferredSharedMemoryCarveout, 10);
  carved_out<<<1024, 128, 8 << 10>>>();
  cudaLaunchConfig_t config{dim3(1024), dim3(96)};
  cudaLaunchKernelEx(&config, extended);
  cudaLaunchCooperativeKernel(reinterpret_cast<void*>(cooperative), 4, 48, nullptr);
  return cudaDeviceSynchronize();
}
