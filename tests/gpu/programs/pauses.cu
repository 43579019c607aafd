// Three times: 10 launches, a graph of two and a long kernel between cudaProfilerStart and cudaProfilerStop,
// with other work outside. With an argument it launches for that many seconds instead.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

__global__ void inside() {}
__global__ void outside() {}
__global__ void node() {}
__global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}

int main(int argc, char** argv) {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  if (argc > 1) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(atoi(argv[1]));
    for (; std::chrono::steady_clock::now() < end; usleep(5000)) spin<<<1, 32, 0, stream>>>(4'000'000);
    fputs("the program ends\n", stderr);
    return cudaDeviceSynchronize() + 7;
  }
  nvtxRangePushA("all");
  usleep(500'000);
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int i = 0; i < 2; i++) node<<<1, 32, 0, stream>>>();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&exec, graph);
  for (int round = 0; round < 3; round++) {
    outside<<<1, 32, 0, stream>>>();
    cudaProfilerStart();
    nvtxRangePushA("round");
    for (int i = 0; i < 10; i++) inside<<<1, 32, 0, stream>>>();
    spin<<<1, 32, 0, stream>>>(round == 1 ? 1'500'000'000 : 1000);  // still runs when the records go off
    cudaGraphLaunch(exec, stream);
    nvtxRangePop();
    cudaProfilerStop();
    cudaGraphLaunch(exec, stream);
    outside<<<1, 32, 0, stream>>>();
    cudaStreamSynchronize(stream);
  }
  nvtxRangePop();
  return cudaDeviceSynchronize();
}
