// known.cu, as a plug-in and as a program that turns the log on itself.
#define main known_main
#include "../../../benchmarks/workloads/known.cu"
#undef main

extern "C" int run() { return known_main(1, nullptr); }

int main() {
  setenv("CUDA_PROFILE", "1", 1);
  return run();
}
