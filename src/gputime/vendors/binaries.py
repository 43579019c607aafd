"""Finds the GPU code in a file: an executable, a library, an archive, an object, or such code itself."""

import contextlib
import itertools
import mmap
from collections.abc import Iterator
from pathlib import Path

from gputime.vendors.amd import bundles
from gputime.vendors.elf import MAGIC, Damaged, part
from gputime.vendors.image import Image
from gputime.vendors.nvidia.code import fatbins, ptx

_ARCHIVE = b"!<arch>\n"
_MEMBER_HEAD_BYTES = 60


def _members(data: memoryview) -> Iterator[memoryview]:
    at = len(_ARCHIVE)
    while at < len(data):
        size = bytes(part(data, at, _MEMBER_HEAD_BYTES, "a member of the archive")[48:58]).strip()
        if not size.isdigit():
            raise Damaged("a member of the archive has no size")
        yield part(data, at + _MEMBER_HEAD_BYTES, int(size), "a member of the archive")
        at += _MEMBER_HEAD_BYTES + int(size) + int(size) % 2


def images_of(path: Path) -> Iterator[Image]:
    """The file is mapped, and what has been read is let go after each image."""
    if not path.stat().st_size:
        return
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    data = memoryview(mapped)
    for binary in _members(data) if data[:8] == _ARCHIVE else [data]:
        for image in itertools.chain(fatbins.images_in(binary), bundles.images_in(binary)):
            yield image
            with contextlib.suppress(OSError):
                mapped.madvise(mmap.MADV_DONTNEED)
    if data[:4] not in (fatbins.MAGIC, MAGIC, _ARCHIVE[:4], *bundles.BEGINNINGS) and (
        arch := ptx.arch_of(data)
    ):
        yield Image(arch, data)
