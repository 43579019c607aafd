__global__ void quick() {}
__global__ void slow() {
  for (long long start = clock64(); clock64() - start < 4'000'000'000;) {
  }
}

int main() {
  quick<<<1, 1>>>();
  cudaDeviceSynchronize();
  slow<<<1, 1>>>();
}
