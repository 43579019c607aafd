"""The cubins and the PTX of a fatbin, and the fatbins of an ELF file."""

import re
import struct
from collections.abc import Iterator

from gputime.vendors import elf
from gputime.vendors.elf import Damaged, Elf, part
from gputime.vendors.image import LZ4, ZLIB, ZSTD, Image
from gputime.vendors.nvidia.code import cubin

MAGIC = b"\x50\xed\x55\xba"
_FATBIN_HEAD = struct.Struct("<4s2xHQ")
# Kind, header bytes, stored bytes, packed bytes, architecture, flags and unpacked bytes.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_PACKINGS = {0x1000: ZLIB, 0x2000: LZ4, 0x8000: ZSTD}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


def _entries(data: memoryview) -> Iterator[Image]:
    at = 0
    while at < len(data):
        kind, head, stored, packed, arch, flags, size = _ENTRY.unpack(
            part(data, at, _ENTRY.size, "a fatbin entry")
        )
        if head < _ENTRY.size:
            raise Damaged("a fatbin entry has no header")
        family = {_PTX: "compute", _CUBIN: "sm"}.get(kind, "lto")
        suffix = "".join(letter for flag, letter in _SUFFIXES.items() if flags & flag)
        content = part(data, at + head, stored, "a fatbin entry")
        packing = next((name for flag, name in _PACKINGS.items() if flags & flag), None)
        yield Image(f"{family}_{arch}{suffix}", content[: packed or None], packing, size)
        at += head + stored


def _fatbins(data: memoryview) -> Iterator[Image]:
    """Linking lays them end to end, with zeros between."""
    at = 0
    while start := re.compile(rb"[^\0]").search(data, at):
        at = start.start()
        magic, head, size = _FATBIN_HEAD.unpack(part(data, at, _FATBIN_HEAD.size, "a fatbin"))
        if magic != MAGIC or head < _FATBIN_HEAD.size:
            raise Damaged("its GPU code does not begin as a fatbin does")
        yield from _entries(part(data, at + head, size, "a fatbin"))
        at += head + size


def images_in(data: memoryview) -> Iterator[Image]:
    if data[:4] == MAGIC:
        yield from _fatbins(data)
    elif data[:4] == elf.MAGIC:
        file = Elf(data)
        if cubin.is_cubin(file):
            yield Image(cubin.arch_of(file), data)
        else:
            # Once separately compiled code is linked, the second holds the same code again.
            yield from _fatbins(file.named(".nv_fatbin") or file.named("__nv_relfatbin"))
