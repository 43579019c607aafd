"""The demo on OpenCL: on a GPU where there is one, else on any device."""

import ctypes
import sys
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

_VALUES = 1 << 18
_ROUNDS = 20
_GPU, _ANY, _READ_WRITE = 1 << 2, 0xFFFFFFFF, 1

_SOURCE = b"""
float iterate(float x, int steps) {
    for (int i = 0; i < steps; i++) x = x * 0.999f + 0.5f;
    return x;
}
kernel void smooth(global float* x) { x[get_global_id(0)] = iterate(x[get_global_id(0)], 50); }
kernel void finish(global float* x) { x[get_global_id(0)] = iterate(x[get_global_id(0)], 20000); }
"""
# Name and work-items, in groups of 64.
_LAUNCHES = [(b"smooth", _VALUES), (b"finish", 64)]


def _find_device(loader: ctypes.CDLL) -> c_void_p:
    platforms, count, device = (c_void_p * 64)(), c_uint(), c_void_p()
    loader.clGetPlatformIDs(len(platforms), platforms, byref(count))
    for kind in (_GPU, _ANY):
        for platform in platforms[: count.value]:
            if loader.clGetDeviceIDs(c_void_p(platform), c_uint64(kind), 1, byref(device), None) == 0:
                return device
    sys.exit("OpenCL has no device: no driver for it is installed.")


def main() -> None:
    try:
        loader = ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        sys.exit("OpenCL is not installed: libOpenCL.so.1 is missing.")

    def check(name: str, code: int) -> None:
        if code:
            sys.exit(f"OpenCL cannot be used: {name} gives error {code}.")

    def call(name: str, *arguments: Any) -> None:
        check(name, getattr(loader, name)(*arguments))

    def create(name: str, *arguments: Any) -> c_void_p:
        function, code = getattr(loader, name), c_int()
        function.restype = c_void_p
        made = c_void_p(function(*arguments, byref(code)))
        check(name, code.value)
        return made

    device = _find_device(loader)
    if "--probe" in sys.argv:
        return
    context = create("clCreateContext", None, 1, byref(device), None, None)
    queue = create("clCreateCommandQueue", context, device, c_uint64(0))
    program = create("clCreateProgramWithSource", context, 1, byref(ctypes.c_char_p(_SOURCE)), None)
    call("clBuildProgram", program, 0, None, None, None, None)
    host = (ctypes.c_float * _VALUES)()
    size = c_size_t(ctypes.sizeof(host))
    values = create("clCreateBuffer", context, c_uint64(_READ_WRITE), size, None)
    launches = [(create("clCreateKernel", program, name), c_size_t(items)) for name, items in _LAUNCHES]
    call("clEnqueueWriteBuffer", queue, values, 1, c_size_t(0), size, host, 0, None, None)
    for kernel, items in launches * _ROUNDS:
        call("clSetKernelArg", kernel, 0, c_size_t(ctypes.sizeof(values)), byref(values))
        call(
            "clEnqueueNDRangeKernel", queue, kernel, 1, None, byref(items), byref(c_size_t(64)), 0, None, None
        )
    call("clFinish", queue)
    call("clEnqueueReadBuffer", queue, values, 1, c_size_t(0), size, host, 0, None, None)
    call("clReleaseMemObject", values)


if __name__ == "__main__":
    main()
