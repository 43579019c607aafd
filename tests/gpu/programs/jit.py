"""A kernel each from Triton, from CuPy and from NVRTC, all compiled as the program runs."""

import ctypes

import cupy
import torch
import triton
import triton.language as tl


@triton.jit
def from_triton(values, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(values + at, tl.load(values + at * 8) * 2)


def source(name):
    return f'extern "C" __global__ void {name}(float* p) {{\n  p[threadIdx.x] = p[threadIdx.x * 8] + 1;\n}}\n'


from_triton[(512,)](torch.ones(1 << 20, device="cuda"), 256)
values = cupy.ones(4096, "f")
cupy.RawKernel(source("from_cupy"), "from_cupy", options=("-lineinfo",))((4096,), (64,), (values,))

nvrtc, program, size = ctypes.CDLL(None), ctypes.c_void_p(), ctypes.c_size_t()  # as cuda-python finds it
ctypes.CDLL(f"libnvrtc.so.{torch.version.cuda[:2]}", ctypes.RTLD_GLOBAL)
options = (ctypes.c_char_p * 2)(b"-lineinfo", f"-arch=sm_{cupy.cuda.Device().compute_capability}".encode())
assert (
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source("from_nvrtc").encode(), b"mine.cu", 0, None, None)
    == 0
)
assert nvrtc.nvrtcCompileProgram(program, 2, options) == 0
nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
cubin = ctypes.create_string_buffer(size.value)
nvrtc.nvrtcGetCUBIN(program, cubin)
module = cupy.cuda.Module()
module.load(cubin.raw)
module.get_function("from_nvrtc")((4096,), (64,), (values,))
cupy.cuda.Device().synchronize()
