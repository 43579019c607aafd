"""One architecture's code within a binary, which may be compressed."""

import mmap
import zlib
from dataclasses import dataclass

import cramjam

from gputime.vendors.elf import Damaged

# Unpacked. NVIDIA's own largest are under 100 MiB.
MOST_IMAGE_BYTES = 1 << 30
ZLIB, LZ4, ZSTD = "zlib", "lz4", "zstd"


@dataclass
class Image:
    arch: str  # sm_90 for a cubin, compute_90 for PTX, gfx90a for AMD's, lto_90 for what is not yet compiled
    _stored: memoryview
    _packing: str | None = None
    _size: int = 0

    def content(self) -> memoryview:
        if not self._packing:
            return self._stored
        if self._size > MOST_IMAGE_BYTES:
            raise Damaged(f"its {self.arch} code claims {self._size:,} bytes, past the limit of 1 GiB")
        try:
            if self._packing == ZLIB:
                return memoryview(zlib.decompressobj().decompress(self._stored, self._size))
            room = mmap.mmap(-1, self._size or 1)  # takes memory only as it is filled
            if self._packing == LZ4:
                return memoryview(room)[: cramjam.lz4.decompress_block_into(self._stored, room, self._size)]
            return memoryview(room)[: cramjam.zstd.decompress_into(self._stored, room)]
        except (cramjam.DecompressionError, zlib.error, OSError) as error:
            raise Damaged(f"its {self.arch} code does not unpack") from error
