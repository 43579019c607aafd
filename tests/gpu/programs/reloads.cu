// Loads, runs and unloads four modules of one size, whose kernels loop 1, 2, 3 and 4 times as long.
#include <cuda.h>

#include <string>

int main() {
  cudaFree(nullptr);
  for (const std::string number : {"1", "2", "3", "4"}) {
    const std::string ptx =
        ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry k" + number + "() {" +
        ".reg .u32 i; .reg .u64 t; .reg .pred p; mov.u32 i, 0; again: .pragma \"nounroll\"; "
        "mov.u64 t, %clock64; add.u32 i, i, 1; setp.lt.u32 p, i, " +
        number + "0000; @p bra again; ret; }";
    CUmodule module;
    CUfunction kernel;
    if (cuModuleLoadData(&module, ptx.c_str()) ||
        cuModuleGetFunction(&kernel, module, ("k" + number).c_str()) ||
        cuLaunchKernel(kernel, 32, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr) || cuCtxSynchronize() ||
        cuModuleUnload(module))
      return 1;
  }
}
