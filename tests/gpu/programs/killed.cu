#include <unistd.h>

#include <csignal>

__global__ void work() {}

int main() {
  for (int i = 0; i < 5000; i++) work<<<1, 1>>>();
  cudaDeviceSynchronize();
  usleep(500'000);
  raise(SIGKILL);
}
