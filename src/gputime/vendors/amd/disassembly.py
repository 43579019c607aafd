"""A code object's instructions and their source lines, from LLVM's disassembler."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

REFUSED = (
    "No llvm-objdump here can disassemble {}, so it has no instruction counts. "
    "Install ROCm's or a recent LLVM "
    "(sudo apt install llvm-19), or set ROCM_PATH."
)
_LINE = re.compile(r"^(?:\t(.*?)\s*// ([0-9A-F]+):.*|; (.+):(\d+)|[0-9a-f]+ <.*>:)$", re.MULTILINE)
# The first that matches is the class.
_CLASSES = {
    "tensor": r"v_(s?mfmac?|s?wmmac?)_",
    "atomic": r"\w+_atomic_|ds_(add|sub|rsub|inc|dec|min|max|and|x?or|cmps|wrxchg|storexchg|pk_add)",
    "barrier": r"s_(barrier|wait|delay|clause)|\w+_(gl\d_)?(inv|wb)",
    "warp": r"ds_(b?permute|swizzle)|v_(permlane|read(first)?lane|writelane)",
    "texture": r"image_",
    "load": r"\w+_load|ds_read",
    "store": r"\w+_store|ds_write",
    "branch": r"s_(c?branch|endpgm|(set|swap)pc|call|trap|sleep)",
    "conversion": r"[sv]_cvt_",
    "special": r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_",
    "move": r"[sv]_(dual_)?(c?mov|cndmask|cselect|accvgpr|perm_|swap|getpc)",
    "FP16": r"[sv]_\w+_b?f16",
    "FP32": r"[sv]_\w+_f32",
    "FP64": r"[sv]_\w+_f64",
    "integer": r"[sv]_\w+_[iub]\d",
}


class Instruction(NamedTuple):
    address: int
    text: str
    place: tuple[str, int] | None


@functools.cache
def class_of(opcode: str) -> str:
    return next((name for name, pattern in _CLASSES.items() if re.match(pattern, opcode)), "other")


@functools.cache
def _tools() -> list[str]:
    """The newest first: an old one crashes on a newer architecture."""
    names = [f"{os.environ.get('ROCM_PATH') or '/opt/rocm'}/llvm/bin/llvm-objdump"]
    names += [*(f"llvm-objdump-{version}" for version in range(30, 14, -1)), "llvm-objdump"]
    return [path for name in names if (path := shutil.which(name))]


def _instructions(listing: str) -> Iterator[Instruction]:
    place = None
    for text, address, file, line in _LINE.findall(listing):
        if address:
            yield Instruction(int(address, 16), text, place)
        else:
            place = (os.path.normpath(file), int(line)) if file and int(line) else None


def disassembled(code: memoryview, with_lines: bool) -> list[Instruction] | None:
    """None if no disassembler knows its architecture."""
    with tempfile.NamedTemporaryFile(prefix="gputime-") as file:
        file.write(code)
        file.flush()
        for tool in _tools():
            command = [
                tool,
                "--disassemble",
                "--disassemble-zeroes",
                *["--line-numbers"] * with_lines,
                file.name,
            ]
            done = subprocess.run(
                command,
                capture_output=True,
                errors="backslashreplace",
                env={**os.environ, "DEBUGINFOD_URLS": ""},
            )
            if done.returncode == 0:
                return list(_instructions(done.stdout))
    return None
