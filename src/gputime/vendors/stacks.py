"""Picks the frames of a stack that a user would know as their own."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from gputime.vendors.symbols import demangled

BACKWARD = "backward pass"
_INSTALLED = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/python3|^/(usr/)?lib(64)?/|/torchinductor_|^<(frozen|shim|eval_with)"
)
_LAUNCHER = re.compile(r"/bin/[^/.]+$")
_PYTHON_ITSELF = re.compile(r"/python3[^/]*/(?!site-packages|dist-packages)|^<(frozen|shim)")
_PLUMBING = re.compile(
    r"/(lib(cuda|cupti|OpenCL|gputime|nvidia|pocl|python|ffi|stdc\+\+|gomp|pthread|c[.-])|ld-|python[\d.]*$|_ctypes)[^/]*$"
)
_VENDOR = re.compile(
    r"/lib(cu(blas|dnn|fft|rand|solver|sparse|tensor|file)|nv[a-z_]+\.so|nccl|npp|mw[a-z]|oct(ave|interp|mex))[^/]*$"
)
# What is linked into a program between its own code and the driver.
_STUB = re.compile(r"_*(wrapper__)?device_stub_")
_RUNTIME = re.compile(r"(\w+ )?(_*cuda(Launch|Mem|Malloc|Free|Host|Graph|\w+Synchronize)|libcudart|__cudart)")
_LIBRARY_NAME = re.compile(r"(\w+ )?(std|thrust|cub|cl)::|_start$")
_HEADER = re.compile(r"^/usr/include/|/include/(c\+\+|crt|cccl|thrust|cub|cuda|CL)[/_.]|\.stub\.c$")
_AUTOGRAD_NODE = re.compile(r"torch::autograd::(?:generated::)?(\w+)::apply\(")


class Frame(NamedTuple):
    symbol: str  # empty if unknown
    file: str | None
    line: int | None
    binary: str | None  # None for Python
    address: int = 0


class Step(NamedTuple):
    """A node of the tree of callers."""

    name: str
    file: str | None = None
    line: int | None = None


def is_plumbing(binary: str) -> bool:
    return not binary or bool(_PLUMBING.search(binary))


def is_own(binary: str) -> bool:
    return not (is_plumbing(binary) or _INSTALLED.search(binary) or _VENDOR.search(binary))


def _step(frame: Frame) -> Step:
    unnamed = f"{PurePath(frame.binary or '').name}+{frame.address:#x}"
    return Step(demangled(frame.symbol) or unnamed, frame.file, frame.line)


def _own_native(frames: Sequence[Frame], kernels: set[str]) -> list[Frame]:
    frames = [frame for frame in frames if frame.binary and is_own(frame.binary)]
    names = [demangled(frame.symbol) for frame in frames]
    first = max(
        (at + 1 for at, name in enumerate(names) if _STUB.search(name) or _RUNTIME.match(name)), default=0
    )
    # nvcc makes a function for the host of each kernel's name. An inlined one may have only the plain name.
    if first and first < len(frames):
        symbol = frames[first].symbol
        plain = f"{len(symbol)}{symbol}"
        first += symbol in kernels or bool(
            _STUB.search(names[first - 1]) and any(plain in kernel for kernel in kernels)
        )
    return [
        frame
        for frame, name in zip(frames[first:], names[first:], strict=True)
        if not _LIBRARY_NAME.match(name) and not _HEADER.search(frame.file or "")
    ]


def steps_of(frames: Sequence[Frame], kernels: set[str]) -> list[Step]:
    """The frames come innermost first, and the steps outermost first."""
    python = [frame for frame in frames if frame.binary is None]
    own = [
        frame
        for frame in python
        if not _INSTALLED.search(frame.file or "") and not _LAUNCHER.search(frame.file or "")
    ]
    # The user's program may itself be installed.
    own = own or [frame for frame in python if not _PYTHON_ITSELF.search(frame.file or "")]
    steps = [_step(frame) for frame in reversed([*_own_native(frames, kernels), *own])]
    names = "\n".join(demangled(frame.symbol) for frame in frames if not python)
    if "torch::autograd::Engine::" in names:  # on a thread of its own, far from the line that asked for it
        return [Step(BACKWARD), *map(Step, _AUTOGRAD_NODE.findall(names)[-1:]), *steps]
    libraries = [
        PurePath(frame.binary).name for frame in frames if frame.binary and not is_plumbing(frame.binary)
    ]
    return steps or [Step(name) for name in libraries[-1:]]
