// A captured graph of three nodes and a built one of one node, each replayed 100 times.
__global__ void first() {}
__global__ void second() {}
__global__ void built(int* out, int at) {
  volatile int table[64];
  table[at] = at;
  if (out) *out = table[at / 2];
}

int main() {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaGraph_t graphs[2];
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  first<<<1, 32, 0, stream>>>();
  second<<<1, 32, 0, stream>>>();
  second<<<2, 32, 0, stream>>>();
  cudaStreamEndCapture(stream, &graphs[0]);

  int *out = nullptr, at = 1;
  void* arguments[] = {&out, &at};
  const cudaKernelNodeParams params{reinterpret_cast<void*>(built), dim3(1), dim3(32), 0, arguments, nullptr};
  cudaGraphNode_t node;
  cudaGraphCreate(&graphs[1], 0);
  cudaGraphAddKernelNode(&node, graphs[1], nullptr, 0, &params);

  for (const cudaGraph_t graph : graphs) {
    cudaGraphExec_t exec;
    cudaGraphInstantiate(&exec, graph);
    for (int i = 0; i < 100; i++) cudaGraphLaunch(exec, stream);
  }
  return cudaDeviceSynchronize();
}
