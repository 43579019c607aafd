// Launches that fail, in a program that checks nothing. other_architecture.cu holds one more.
void launch_other_architecture();

__global__ void wide() {}
__global__ void hungry() {}
__global__ void fine() {}

int main(int argc, char**) {
  // With an argument, they come after a launch that succeeds.
  if (argc > 1) fine<<<1, 32>>>();
  wide<<<1, 2048>>>();
  launch_other_architecture();
  hungry<<<1, 32, 100000>>>();
  void* huge;
  cudaMalloc(&huge, 1ull << 44);
  fine<<<1, 32>>>();
  cudaDeviceSynchronize();
}
