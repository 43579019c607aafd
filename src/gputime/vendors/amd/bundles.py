"""The code objects of clang's offload bundles, and the bundles of a HIP binary."""

import re
import struct
from collections.abc import Generator, Iterator

from gputime.vendors import elf
from gputime.vendors.amd import code_objects
from gputime.vendors.elf import Damaged, Elf, part
from gputime.vendors.image import ZLIB, ZSTD, Image

_PLAIN, _PACKED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
BEGINNINGS = (_PLAIN[:4], _PACKED)
# By version: the magic, the version and the method; the whole size; the unpacked size; a hash.
_PACKED_HEADS = {2: struct.Struct("<6xHII8x"), 3: struct.Struct("<6xHQQ8x")}
_ENTRY = struct.Struct("<QQQ")


def _image(target: str, content: memoryview) -> Iterator[Image]:
    if (arch := re.search(r"amdgcn-.*?-(gfx[\w-]+)", target)) and content:
        yield Image(arch[1] if content[:4] == elf.MAGIC else f"lto_{arch[1]}", content)


def _plain(data: memoryview) -> Generator[Image, None, int]:
    """Gives its size."""
    if data[: len(_PLAIN)] != _PLAIN:
        raise Damaged("its GPU code does not begin as an offload bundle does")
    at = end = len(_PLAIN) + 8
    for _ in range(int.from_bytes(part(data, len(_PLAIN), 8, "a bundle"), "little")):
        offset, size, name_bytes = _ENTRY.unpack(part(data, at, _ENTRY.size, "a bundle"))
        target = bytes(part(data, at + _ENTRY.size, name_bytes, "a bundle")).decode(errors="replace")
        at += _ENTRY.size + name_bytes
        end = max(end, at, offset + size)
        yield from _image(target, part(data, offset, size, "a code object"))
    return end


def _packed(data: memoryview) -> Generator[Image, None, int]:
    if not (head := _PACKED_HEADS.get(version := part(data, 0, 6, "a bundle")[4])):
        raise Damaged(
            f"its bundle is compressed in version {version} of the format, and gputime reads 2 and 3"
        )
    method, size, unpacked = head.unpack(part(data, 0, head.size, "a bundle"))
    stored = part(data, head.size, size - head.size, "a bundle")
    yield from _plain(Image("AMD", stored, ZSTD if method else ZLIB, unpacked).content())
    return int(size)


def _bundles(data: memoryview) -> Iterator[Image]:
    """Linking lays them end to end, with zeros between."""
    while start := re.compile(rb"[^\0]").search(data):
        data = data[start.start() :]
        size = yield from (_packed if data[:4] == _PACKED else _plain)(data)
        data = data[size:]


def images_in(data: memoryview) -> Iterator[Image]:
    if bytes(data[:4]) in BEGINNINGS:
        yield from _bundles(data)
    elif data[:4] == elf.MAGIC:
        file = Elf(data)
        if code_objects.is_one(file):
            yield Image(code_objects.arch_of(file), data)
        yield from _bundles(file.named(".hip_fatbin"))
        for name in file.sections:  # as -fgpu-rdc leaves them in an object
            yield from _image(name, file.named(name)) if name.startswith(_PLAIN.decode()) else ()
