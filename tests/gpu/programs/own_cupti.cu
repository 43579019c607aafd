// Traces itself with the CUPTI at argv[1], which it starts before CUDA if there is an argv[2].
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

__global__ void work() {}

int main(int argc, char** argv) {
  if (argc == 2) cudaFree(nullptr);
  void* cupti = dlopen(argv[1], RTLD_NOW);
  if (!cupti) return 1;
  const auto call = [cupti](const char* name, auto... arguments) {
    reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(cupti, name))(arguments...);
  };
  void* subscriber;
  call("cuptiSubscribe", &subscriber, +[] {}, nullptr);
  call(
      "cuptiActivityRegisterCallbacks",
      +[](void** buffer, size_t* size, size_t* most) { *buffer = malloc(*size = 1 << 20), *most = 0; },
      +[](void*, uint32_t, void* buffer, size_t, size_t) { free(buffer); });
  constexpr int kConcurrentKernels = 10;
  call("cuptiActivityEnable", kConcurrentKernels);
  for (int i = 0; i < 10; i++) work<<<1, 1>>>();
  printf("%d\n", cudaDeviceSynchronize());
  call("cuptiActivityDisable", kConcurrentKernels);
  call("cuptiActivityFlushAll", 1);
}
