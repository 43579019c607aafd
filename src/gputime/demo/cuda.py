"""The demo on CUDA. One kernel is held back by its shared memory, and one by its grid."""

import ctypes
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

_VALUES = 1 << 22
_ROUNDS = 20

# Each thread takes one value through `steps` multiply-adds.
_KERNEL = """
.visible .entry {name}(.param .u64 values, .param .u32 steps) {{
    .reg .pred more; .reg .u32 i, block, width, left; .reg .u64 at, offset; .reg .f32 x;
    {declaration}
    mov.u32 i, %tid.x; mov.u32 block, %ctaid.x; mov.u32 width, %ntid.x;
    mad.lo.u32 i, block, width, i;
    ld.param.u64 at, [values]; mul.wide.u32 offset, i, 4; add.u64 at, at, offset;
    ld.param.u32 left, [steps];
    ld.global.f32 x, [at];
again:
    fma.rn.f32 x, x, 0.999, 0.5;
    sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra again;
    {use}
    st.global.f32 [at], x;
    ret;
}}
"""
_PTX = ".version 6.0\n.target sm_50\n.address_size 64\n" + "".join(
    [
        _KERNEL.format(name="smooth", declaration="", use=""),
        _KERNEL.format(
            name="smooth_tiled",
            declaration=".shared .align 4 .b8 tile[32768];",
            use="st.volatile.shared.f32 [tile], x;",
        ),
        _KERNEL.format(name="finish", declaration="", use=""),
    ]
)
# Name, blocks, threads a block, steps.
_LAUNCHES = [
    ("smooth", _VALUES // 256, 256, 1000),
    ("smooth_tiled", _VALUES // 64, 64, 1000),
    ("finish", 1, 256, 100_000),
]


def main() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("No NVIDIA driver is installed: libcuda.so.1 is missing.")

    def call(name: str, *arguments: Any) -> None:
        if code := getattr(driver, name)(*arguments):
            text = ctypes.c_char_p()
            driver.cuGetErrorString(code, byref(text))
            sys.exit(f"CUDA cannot be used: {name} says {(text.value or b'error %d' % code).decode()}.")

    device, context, module, values = c_int(), c_void_p(), c_void_p(), c_uint64()
    call("cuInit", 0)
    call("cuDeviceGet", byref(device), 0)
    if "--probe" in sys.argv:
        return
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", byref(module), _PTX.encode())
    host = (ctypes.c_float * _VALUES)()
    size = c_size_t(ctypes.sizeof(host))
    call("cuMemAlloc_v2", byref(values), size)
    call("cuMemcpyHtoD_v2", values, host, size)
    for _ in range(_ROUNDS):
        for name, blocks, threads, steps in _LAUNCHES:
            kernel, count = c_void_p(), c_int(steps)
            call("cuModuleGetFunction", byref(kernel), module, name.encode())
            parameters = (c_void_p * 2)(ctypes.addressof(values), ctypes.addressof(count))
            call("cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, None, parameters, None)
    call("cuCtxSynchronize")
    call("cuMemcpyDtoH_v2", host, values, size)
    call("cuMemFree_v2", values)


if __name__ == "__main__":
    main()
