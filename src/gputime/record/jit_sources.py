"""The sources of kernels that are compiled from memory, while the program runs."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from gputime.native import native_file


def _cupy_cache(environment: Mapping[str, str]) -> Path:
    """Apart from the usual one, whose kernels were saved without their sources."""
    usual = environment.get("CUPY_CACHE_DIR") or f"{environment.get('HOME', '~')}/.cupy/kernel_cache"
    return Path(usual, "with-sources")


def keeping_sources(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables with which the program leaves them in files. CuPy reaches NVRTC past a preload."""
    added = {"CUPY_CACHE_DIR": str(_cupy_cache(environment)), "CUPY_CACHE_SAVE_CUDA_SOURCE": "1"}
    library = str(native_file("libgputime_jit.so"))
    if not {" ", ":"} & set(library):  # LD_PRELOAD has no way to quote them
        added["LD_PRELOAD"] = f"{environment.get('LD_PRELOAD', '')} {library}".strip()
        # AddressSanitizer ends a program in which it is not the first library.
        added["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{environment.get('ASAN_OPTIONS', '')}"
    return added


def cupy_source(name: str) -> Path | None:
    """CuPy compiles a temporary file of the same name."""
    return _cupy_cache(os.environ) / Path(name).name if name.endswith(".cubin.cu") else None


def nvrtc_sources(code: Path) -> dict[str, list[str]]:
    """By the name that NVRTC was given, as collector/cuda/nvrtc.cpp saves them."""
    sources = defaultdict(list)
    for path in code.glob("*.nvrtc"):
        name, _, text = path.read_text("utf-8", "replace").partition("\0")
        sources[os.path.normpath(name)].append(text)
    return sources
