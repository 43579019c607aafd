"""Helpers for the tests' scripts that run on the fake driver."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
cuda.fakeKernel.restype = c_void_p
MIB = 1 << 20


def begin(device=0):
    assert cuda.cuInit(0) == 0
    context = c_void_p()
    cuda.cuDevicePrimaryCtxRetain(byref(context), device)
    cuda.cuCtxSetCurrent(context)


def kernel(name, ns=1000, registers=16, shared=0, local=0):
    name = name if isinstance(name, bytes) else name.encode()
    return c_void_p(cuda.fakeKernel(name, registers, shared, local, c_uint64(ns)))


def compiled(name, cubin, instructions, ns=1000):
    """A kernel of a cubin, given as bytes. It executes its first instructions."""
    function = kernel(name, ns)
    cuda.fakeGiveCode(function, cubin, c_size_t(len(cubin)), c_size_t(instructions))
    return function


def launch(function, grid=1024, block=256, shared=0, stream=0):
    return cuda.cuLaunchKernel(function, grid, 1, 1, block, 1, 1, shared, c_void_p(stream), None, None)


def wait():
    return cuda.cuCtxSynchronize()


def allocate(size):
    address = c_uint64()
    cuda.cuMemAlloc_v2(byref(address), c_size_t(size))
    return address
