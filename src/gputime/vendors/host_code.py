"""The functions and source lines at addresses of a binary for the CPU."""

import contextlib
import mmap
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputime.vendors.elf import Damaged, Elf

_FUNCTION = 2
_WAIT_S = 120


class Frame(NamedTuple):
    symbol: str  # empty if unknown
    file: str | None = None
    line: int | None = None


def can_read_lines() -> bool:
    return shutil.which("addr2line") is not None


def _symbols_at(elf: Elf, addresses: Sequence[int]) -> list[str]:
    """addr2line would give the nearest name also where a function has none."""
    symbols, names = elf.all_symbols()
    symbols = symbols[(symbols["info"] & 15 == _FUNCTION) & (symbols["size"] > 0)]
    symbols = symbols.take(np.argsort(symbols["value"]))
    if len(symbols) == 0:
        return [""] * len(addresses)
    wanted = np.array(addresses, np.uint64)
    near = symbols.take(np.searchsorted(symbols["value"], wanted, "right") - 1)
    return elf.texts(names, np.where(wanted - near["value"] < near["size"], near["name"], 0))


def _lines_at(path: Path, addresses: Sequence[int]) -> list[list[Frame]]:
    found = subprocess.run(
        ["addr2line", "--addresses", "--functions", "--inlines", "--exe", path],
        input="".join(f"{address:#x}\n" for address in addresses),
        capture_output=True,
        errors="backslashreplace",
        env={**os.environ, "DEBUGINFOD_URLS": ""},
        timeout=_WAIT_S,
        check=True,
    )
    return [
        [
            Frame(symbol, os.path.normpath(file), int(line))
            for symbol, file, line in re.findall(
                r"^(.+)\n(.+):([1-9]\d{0,8})(?: \(.*\))?$", part, re.MULTILINE
            )
        ]
        for part in re.split(r"^0x[0-9a-f]+\n", found.stdout, flags=re.MULTILINE)[1:]
    ]


def frames_at(path: Path, addresses: Sequence[int], with_lines: bool) -> list[list[Frame]]:
    """For each address, innermost first: several where calls were inlined."""
    frames = [[Frame("")] for _ in addresses]
    with contextlib.suppress(OSError, ValueError, Damaged, subprocess.SubprocessError):
        with path.open("rb") as file:
            elf = Elf(memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)))
        frames = [[Frame(symbol)] for symbol in _symbols_at(elf, addresses)]
        if with_lines and elf.sections.keys() & {".debug_line", ".zdebug_line", ".gnu_debuglink"}:
            frames = [lines or named for lines, named in zip(_lines_at(path, addresses), frames, strict=True)]
    return frames
