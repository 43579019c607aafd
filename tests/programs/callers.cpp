// On the fake driver: launches through inlined functions, frames of varying size, and threads.
#include <alloca.h>

#include <thread>

extern "C" {
int cuInit(int), cuDevicePrimaryCtxRetain(void**, int), cuCtxSynchronize();
void* fakeKernel(const char*, int, int, int, long);
void fakeLaunchMany(void*, int);
}

void* kernel;
volatile int sink;

namespace solver {
inline __attribute__((always_inline)) void inlined() {
  fakeLaunchMany(kernel, 1);  // innermost
  sink = 0;
}

__attribute__((noinline)) void varying(int bytes) {
  volatile char* room = static_cast<char*>(alloca(bytes));
  room[0] = 1;
  inlined();  // middle
  sink = room[0];
}
}  // namespace solver

int main() {
  void* context;
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0);
  kernel = fakeKernel("k", 16, 0, 0, 100);
  for (int i = 0; i < 100; i++) {
    solver::varying(16 + i % 7 * 512);  // first
    sink = 1;
    if (i % 4 == 0) solver::varying(16 + i % 5 * 512);  // second
  }
  std::thread(solver::varying, 16).join();
  return cuCtxSynchronize();
}
