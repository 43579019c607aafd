"""Finds the cubins and the PTX in a file: an executable, a library, an object, a fatbin, or one of them."""

import contextlib
import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cramjam

from gputime.vendors import elf
from gputime.vendors.elf import Damaged, Elf, part
from gputime.vendors.nvidia.code import cubin, ptx

# Unpacked. NVIDIA's own largest are under 100 MiB.
MOST_IMAGE_BYTES = 1 << 30
_FATBIN, _ARCHIVE = b"\x50\xed\x55\xba", b"!<arch>\n"
_FATBIN_HEAD = struct.Struct("<4s2xHQ")
# Kind, header bytes, stored bytes, packed bytes, architecture, flags and unpacked bytes.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_ZLIB, _LZ4, _ZSTD = 0x1000, 0x2000, 0x8000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_MEMBER_HEAD_BYTES = 60


@dataclass
class Image:
    arch: str  # sm_90 for a cubin, compute_90 for PTX, lto_90 for what is neither yet
    _stored: memoryview
    _flags: int = 0
    _size: int = 0

    def content(self) -> memoryview:
        if not self._flags & (_ZLIB | _LZ4 | _ZSTD):
            return self._stored
        if self._size > MOST_IMAGE_BYTES:
            raise Damaged(f"its {self.arch} code claims {self._size:,} bytes, past the limit of 1 GiB")
        try:
            if self._flags & _ZLIB:
                return memoryview(zlib.decompressobj().decompress(self._stored, self._size))
            room = mmap.mmap(-1, self._size or 1)  # takes memory only as it is filled
            if self._flags & _LZ4:
                return memoryview(room)[: cramjam.lz4.decompress_block_into(self._stored, room, self._size)]
            return memoryview(room)[: cramjam.zstd.decompress_into(self._stored, room)]
        except (cramjam.DecompressionError, zlib.error, OSError) as error:
            raise Damaged(f"its {self.arch} code does not unpack") from error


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
        yield Image(f"{family}_{arch}{suffix}", content[: packed or None], flags, size)
        at += head + stored


def _fatbins(data: memoryview) -> Iterator[Image]:
    """Linking lays them end to end, with zeros between."""
    at = 0
    while start := re.compile(rb"[^\0]").search(data, at):
        at = start.start()
        magic, head, size = _FATBIN_HEAD.unpack(part(data, at, _FATBIN_HEAD.size, "a fatbin"))
        if magic != _FATBIN or head < _FATBIN_HEAD.size:
            raise Damaged("its GPU code does not begin as a fatbin does")
        yield from _entries(part(data, at + head, size, "a fatbin"))
        at += head + size


def _members(data: memoryview) -> Iterator[memoryview]:
    at = len(_ARCHIVE)
    while at < len(data):
        size = bytes(part(data, at, _MEMBER_HEAD_BYTES, "a member of the archive")[48:58]).strip()
        if not size.isdigit():
            raise Damaged("a member of the archive has no size")
        yield part(data, at + _MEMBER_HEAD_BYTES, int(size), "a member of the archive")
        at += _MEMBER_HEAD_BYTES + int(size) + int(size) % 2


def _in_binary(data: memoryview) -> Iterator[Image]:
    if data[:4] == _FATBIN:
        yield from _fatbins(data)
    elif data[:4] == elf.MAGIC:
        file = Elf(data)
        if cubin.is_cubin(file):
            yield Image(cubin.arch_of(file), data)
        else:
            # Once separately compiled code is linked, the second holds the same code again.
            yield from _fatbins(file.named(".nv_fatbin") or file.named("__nv_relfatbin"))


def images_of(path: Path) -> Iterator[Image]:
    """The file is mapped, and what has been read is let go after each image."""
    if not path.stat().st_size:
        return
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    data = memoryview(mapped)
    for binary in _members(data) if data[:8] == _ARCHIVE else [data]:
        for image in _in_binary(binary):
            yield image
            with contextlib.suppress(OSError):
                mapped.madvise(mmap.MADV_DONTNEED)
    if data[:4] not in (_FATBIN, elf.MAGIC, _ARCHIVE[:4]) and (arch := ptx.arch_of(data)):
        yield Image(arch, data)
