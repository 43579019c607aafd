// Kernels with inlined calls, a call that is not inlined, local memory, and launches from a graph.
#include <cstdio>

__constant__ float weights[100];

__device__ __forceinline__ float inner(float x) { return x * x + weights[3]; }

__device__ __forceinline__ float outer(float x) {
  return inner(x) * 3 + inner(x + 1);  // two calls
}

__device__ __noinline__ float apart(float x, int n) {
  float table[40];
  for (int i = 0; i < 40; i++) table[i] = x + i;
  return table[n] / x;
}

__global__ void first(float* out, int n) {
  float x = apart(threadIdx.x + 1, n);
  x += outer(x);
  atomicAdd(out, x);
}

__global__ void __launch_bounds__(128) second(float* out, int n) {
  __shared__ float tile[256];
  tile[threadIdx.x] = apart(threadIdx.x + 1, n);
  __syncthreads();
  out[threadIdx.x + 1] = tile[n];
}

int main() {
  float *out, sum;
  cudaMalloc(&out, 4096);
  cudaMemset(out, 0, 4096);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  second<<<2, 64, 0, stream>>>(out, 3);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&ready, graph, 0);
  for (int round = 0; round < 5; round++) {
    first<<<4096, 64, 0, stream>>>(out, 3);
    second<<<4096, 64, 0, stream>>>(out, 3);
    cudaGraphLaunch(ready, stream);
  }
  const cudaError_t status = cudaMemcpy(&sum, out + 1, sizeof sum, cudaMemcpyDeviceToHost);
  printf("%s %g\n", cudaGetErrorString(status), sum);
}
