"""Cuts the cubins that a program loaded down to the functions that were measured, and adds their sources."""

import contextlib
import re
import shutil
from pathlib import Path

from gputime.capture.store import Store
from gputime.record.jit_sources import cupy_source, nvrtc_sources
from gputime.vendors.binaries import images_of
from gputime.vendors.elf import Damaged
from gputime.vendors.nvidia.code.binary import KEPT, Binary, read_binary, write_binary
from gputime.vendors.symbols import demangled


def _add_sources(binary: Binary, compiled: dict[str, list[str]], built: Path | None) -> None:
    for name, size in binary.files().items():
        texts = [
            text for given, texts in compiled.items() if f"/{name}".endswith(f"/{given}") for text in texts
        ]
        if len(texts) > 1:  # many programs give NVRTC one name for all their sources
            words = {
                re.split(r"[<(]", demangled(one.symbol))[0].split()[-1].split(":")[-1]
                for one in binary.functions
            }
            texts = [text for text in texts if words & set(re.findall(r"\w+", text))] or texts
        if len(texts) == 1:
            binary.sources[name] = texts[0]
        elif texts:
            binary.remarks[name] = (
                "is the name of several sources that NVRTC was given, so its lines have no text"
            )
        else:
            binary.add_source(name, cupy_source(name) or Path(name), size, built)


def _with_gpu_code(program: str) -> Path | None:
    """The program's file, unless its kernels come from elsewhere, as an interpreter's do."""
    with contextlib.suppress(OSError, Damaged):
        path = Path(shutil.which(program) or "")
        return path if any(images_of(path)) else None
    return None


def keep_code(store: Store, code: Path) -> None:
    """If the disk has no room, the cubins stay as they are."""
    with contextlib.suppress(OSError):
        compiled, built = nvrtc_sources(code), _with_gpu_code(store.recording.program)
        for number, symbols in store.tallied_functions().items():
            with contextlib.suppress(Damaged):  # the report says that it lacks the code
                binary = read_binary(code, number, symbols)
                _add_sources(binary, compiled, built)
                write_binary(binary, code / f"{number}{KEPT}")
        for path in list(code.iterdir()):
            if not path.name.endswith(KEPT):
                path.unlink()
