// Launches that fail, in a program that checks nothing. other_architecture.cu holds one more.
void launch_other_architecture();

__global__ void wide() {}
__global__ void hungry() {}
__global__ void fine() {}

int main(int argc, char**) {
  // With an argument, they come amid so many launches that gputime has stopped watching the runtime.
  for (int i = 0; argc > 1 && i < 100'000; i++) fine<<<1, 32>>>();
  if (argc > 2) launch_other_architecture();
  wide<<<1, 2048>>>();
  launch_other_architecture();
  hungry<<<1, 32, 100000>>>();
  void* huge;
  cudaMalloc(&huge, 1ull << 44);
  fine<<<1, 32>>>();
  cudaDeviceSynchronize();
}
