"""C++ names of kernels."""

import pydemumble


def demangled(symbol: str) -> str:
    """The symbol itself where it is not mangled, as in OpenCL, Triton and extern "C"."""
    return (pydemumble.demangle(symbol) if symbol.startswith("_Z") else "") or symbol
