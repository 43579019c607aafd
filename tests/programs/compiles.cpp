// Compiles a kernel with NVRTC before anything else, and writes its cubin to standard output.
#include <nvrtc.h>

#include <cstdio>
#include <vector>

int main(int, char** argv) {
  nvrtcProgram program;
  const char* options[] = {"-lineinfo", argv[1]};
  size_t size;
  if (nvrtcCreateProgram(&program, argv[2], nullptr, 0, nullptr, nullptr) ||
      nvrtcCompileProgram(program, 2, options) || nvrtcGetCUBINSize(program, &size))
    return 1;
  std::vector<char> cubin(size);
  nvrtcGetCUBIN(program, cubin.data());
  fwrite(cubin.data(), 1, size, stdout);
}
