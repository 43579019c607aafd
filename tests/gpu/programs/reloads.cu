// Loads, runs and unloads four modules of one size, whose kernels spin for 1, 2, 3 and 4 million cycles.
#include <cuda.h>

#include <string>

int main() {
  cudaFree(nullptr);
  for (const std::string number : {"1", "2", "3", "4"}) {
    const std::string name = "spin" + number;
    const std::string ptx =
        ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry " + name + "() {" +
        ".reg .u64 start, t; .reg .pred p; mov.u64 start, %clock64; again: mov.u64 t, %clock64;"
        "sub.u64 t, t, start; setp.lt.u64 p, t, " +
        number + "000000; @p bra again; ret; }";
    CUmodule module;
    CUfunction kernel;
    if (cuModuleLoadData(&module, ptx.c_str()) || cuModuleGetFunction(&kernel, module, name.c_str()) ||
        cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr) || cuCtxSynchronize() ||
        cuModuleUnload(module))
      return 1;
  }
}
