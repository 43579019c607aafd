"""The functions of a cubin, and the resources that each takes."""

import struct
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from gputime.vendors.elf import Elf, Section, part
from gputime.vendors.nvidia.code.lines import Frames, line_table

_EM_CUDA, _EXECUTABLE, _ENTRY = 190, 2, 0x10
_TEXT = ".text."
_ATTRIBUTE = struct.Struct("<BBH")
_SIZED = 4
# Attributes of .nv.info, and of .nv.compat.
_MAX_THREADS, _REQUIRED_THREADS, _STACK, _REGISTERS = 0x05, 0x10, 0x12, 0x2F
_ACCELERATED = 0x09
_UNKNOWN_STACK = 0xFFFFFFFF  # the function recurses
_RESERVED_SHARED_BYTES = 1024


@dataclass
class Function:
    """A kernel, or a device function that was compiled apart. Other callees lie inside their kernel."""

    symbol: str
    arch: str
    code: bytes
    is_kernel: bool
    registers: int | None
    shared_bytes: int
    constant_bytes: int
    local_bytes: int | None
    most_threads: int | None
    # From an offset on: the source line, then the lines that it was inlined at.
    lines: list[tuple[int, Frames]] = field(default_factory=list)
    ptx_lines: list[tuple[int, Frames]] = field(default_factory=list)

    def files(self) -> dict[str, int]:
        """Those that its lines name, and the size of each when it was compiled."""
        return {frame.file: frame.file_bytes for _, frames in self.lines for frame in frames}


def is_cubin(file: Elf) -> bool:
    return bool(file.header["machine"] == _EM_CUDA)


def _attributes(data: memoryview) -> Iterator[tuple[int, tuple[int, ...]]]:
    at = 0
    while at + _ATTRIBUTE.size <= len(data):
        form, name, value = _ATTRIBUTE.unpack_from(data, at)
        at += _ATTRIBUTE.size
        if form != _SIZED:
            yield name, (value,)
        else:
            yield name, struct.unpack_from(f"<{min(value // 4, 3)}I", part(data, at, value, "an attribute"))
            at += value


def _sm_of(file: Elf) -> int:
    return int(file.header["flags"]) >> (8 if file.header["abi_version"] >= 8 else 0) & 0xFF


def arch_of(file: Elf) -> str:
    if file.header["abi_version"] >= 8:
        accelerated = (_ACCELERATED, (1,)) in _attributes(file.named(".nv.compat"))
    else:
        accelerated = bool(file.header["flags"] & 0x800)
    return f"sm_{_sm_of(file)}{'a' * accelerated}"


def _most_threads(info: memoryview) -> int | None:
    for name, values in _attributes(info):
        if name in (_MAX_THREADS, _REQUIRED_THREADS) and len(values) == 3:
            return values[0] * values[1] * values[2] or None
    return None


def texts_of(file: Elf) -> dict[str, Section]:
    """The section of code of each function."""
    return {name[len(_TEXT) :]: section for name, section in file.sections.items() if name.startswith(_TEXT)}


def functions_of(file: Elf, arch: str, wanted: Container[str] | None = None) -> Iterator[Function]:
    """Those that are named as wanted come with their lines."""
    sections, symbols, homes = file.sections, file.symbols, file.symbol_sections.tolist()
    kernels = set(file.symbol_sections[symbols["other"] & _ENTRY > 0].tolist())
    by_home = {
        (name, homes[values[0]]): values[1]
        for name, values in _attributes(file.named(".nv.info"))
        if name in (_STACK, _REGISTERS) and len(values) == 2 and values[0] < len(homes)
    }
    # From sm_90 on, linking adds what the driver keeps of a block's shared memory.
    reserved = _RESERVED_SHARED_BYTES * (_sm_of(file) >= 90 and int(file.header["kind"]) == _EXECUTABLE)

    def size(name: str) -> int:
        return sections[name].size if name in sections else 0

    texts = texts_of(file)
    if wanted is not None:
        texts = {symbol: section for symbol, section in texts.items() if symbol in wanted}
    lined = set() if wanted is None else {section.number for section in texts.values()}
    lines, ptx_lines = (line_table(file, name, lined) for name in (".debug_line", ".nv_debug_line_sass"))
    for symbol, section in texts.items():
        stack = by_home.get((_STACK, section.number))
        own_constants = size(f".nv.constant0.{symbol}") + size(f".nv.constant2.{symbol}")
        yield Function(
            symbol=symbol,
            arch=arch,
            code=bytes(file.content(section)),
            is_kernel=section.number in kernels,
            registers=by_home.get((_REGISTERS, section.number), section.info >> 24 or None),
            shared_bytes=max(size(f".nv.shared.{symbol}") - reserved, 0),
            constant_bytes=own_constants + size(".nv.constant3"),
            local_bytes=None
            if stack in (None, _UNKNOWN_STACK)
            else (stack or 0) + size(f".nv.local.{symbol}"),
            most_threads=_most_threads(file.named(f".nv.info.{symbol}")),
            lines=lines.get(section.number, []),
            ptx_lines=ptx_lines.get(section.number, []),
        )
