"""What the calls of CUDA, HIP and OpenCL are for, and what their error codes mean."""

import functools
import re

from gputime.native import native_file

# The first that matches a call's name gives its kind.
_KINDS = {
    "graph": r"^(cu|cuda|hip)GraphLaunch$",
    "other": r"^(cu|cuda|hip)Graph|HostFunc",
    "launch": r"Launch|NDRangeKernel|EnqueueTask",
    "lookup": r"^(cu|hip)(Library|Kernel|Module)Get",
    "wait": r"Synchronize|^clFinish|^clWaitForEvents",
    "blocking copy": r"Memcpy(?!.*Async)(?<!SVMMemcpy)|\(blocking\)",
    "copy": r"Memcpy|Memset|^clEnqueue",
    "memory": r"Malloc|Alloc|Free|^cuMem|^clCreate(Buffer|Image)",
}

LAUNCH_KINDS = ("launch", "graph")
# Calls of these kinds start work on a device.
STARTING_KINDS = (*LAUNCH_KINDS, "copy", "blocking copy")

# Results that are answers, not failures: not ready, and the runtime is already shutting down.
CUDA_ANSWERS = (600, 4)
# Failures that libraries provoke on purpose, to learn what the machine can do.
CUDA_PROBES = (500, 704, 708, 800, 801)
# A kernel has crashed. Every later call in the context returns the same code.
CUDA_FAULTS = (700, 702, 710, 714, 715, 716, 717, 718, 719)

_POOL_LIBRARIES = {
    "PyTorch": r"libc10_cuda",
    "CuPy": r"_cupy_|^cupy|^memory_hook\.|^memory\.cpython",
    "JAX": r"xla_cuda_plugin|libjax_common|xla_extension",
    "TensorFlow": r"libtensorflow",
    "RMM": r"librmm",
    "ONNX Runtime": r"libonnxruntime",
}


def plain_name(name: str) -> str:
    """Without the suffixes that CUPTI adds for the version and the default stream."""
    return re.sub(r"(_v\d+|_ptsz|_ptds)+$", "", name)


def kind_of(name: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, name)), "other")


@functools.cache
def _error_names() -> dict[tuple[str, int], str]:
    lines = (line.split() for line in native_file("error_names.txt").read_text().splitlines())
    return {(family, int(code)): name for family, code, name in reversed(list(lines))}


def error_name(call: str, code: int) -> str:
    family = "opencl" if call.startswith("cl") else "runtime" if "cuda" in call[:6] else "driver"
    return _error_names().get((family, code), f"error {code}")


def memory_pool(libraries: list[str]) -> str | None:
    """The framework, if the process has loaded one, that keeps freed memory for itself."""
    listing = "\n".join(libraries)
    return next(
        (name for name, pattern in _POOL_LIBRARIES.items() if re.search(pattern, listing, re.MULTILINE)), None
    )
