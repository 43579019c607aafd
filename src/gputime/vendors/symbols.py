"""C++ names of kernels."""

import re

import pydemumble


def demangled(symbol: str) -> str:
    """The symbol itself where it is not mangled, as in OpenCL, Triton and extern "C"."""
    return (pydemumble.demangle(symbol) if symbol.startswith("_Z") else "") or symbol


def matches(pattern: re.Pattern[str], symbol: str) -> bool:
    """As `--kernel` does: in the mangled name, or in the demangled one."""
    return bool(pattern.search(symbol) or pattern.search(demangled(symbol)))


def communicates(symbol: str) -> bool:
    """Whether the kernel is of a library that exchanges data with other GPUs, and waits for them."""
    without_parameters = demangled(symbol).replace("(anonymous namespace)", "").partition("(")[0]
    return bool(re.search("(?i)[nr]ccl|msccl|(nv|roc)shmem|cross_device_reduce|deep_ep", without_parameters))
