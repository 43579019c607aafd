// Launches that fail, in a program that checks nothing. other_architecture.cu holds one more.
void launch_other_architecture();

__global__ void wide() {}
__global__ void hungry() {}
__global__ void fine() {}

int main() {
  wide<<<1, 2048>>>();
  launch_other_architecture();
  hungry<<<1, 32, 100000>>>();
  void* huge;
  cudaMalloc(&huge, 1ull << 44);
  fine<<<1, 32>>>();
  cudaDeviceSynchronize();
}
