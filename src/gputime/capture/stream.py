"""Reads a stream, keeping every whole chunk of one that was cut short."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from gputime.capture.framing import CHUNK, HEAD, MAGIC

Rows = NDArray[np.void]

# Large enough for Parquet to compress well, small enough that sealing never holds a whole table.
BATCH_ROWS = 1 << 19
# An older stream reads as having these tables, empty, with the fields that are asked of an empty one.
_NEWER_TABLES = {
    "Measured": [["call", "<u8"], ["passes", "<u4"]],
    "Metric": [["call", "<u8"]],
    "Unmeasured": [["name", "<u4"]],
    "Tally": [["call", "<u8"]],
}


class HeadlessStream(Exception):
    """The process made the file but never got its header onto the disk."""


def _row_type(fields: list[list[str]]) -> "np.dtype[Any]":
    if not fields or not all(re.fullmatch(r"<([iu][1248]|f8)", kind) for _, kind in fields):
        raise ValueError("a stream has a field of an unknown type")
    return np.dtype([(name, kind) for name, kind in fields])


class Stream:
    def __init__(self, file: BinaryIO) -> None:
        self._fd = file.fileno()
        size = os.fstat(self._fd).st_size
        head = os.pread(self._fd, HEAD.size, 0)
        if len(head) < HEAD.size:
            raise HeadlessStream
        magic, self.dropped, self.write_errno, finished, layout_bytes = HEAD.unpack(head)
        if magic != MAGIC:
            raise ValueError("a stream does not begin as gputime writes it")
        if HEAD.size + layout_bytes > size:
            raise HeadlessStream
        layout = json.loads(os.pread(self._fd, layout_bytes, HEAD.size))
        self.api = str(layout["api"])
        self.pid = int(layout["pid"])
        self._types = {"strings": np.dtype("u1")} | {
            name: _row_type(fields) for name, fields in layout["tables"]
        }
        self._chunks: dict[str, list[tuple[int, int]]] = {name: [] for name in self._types}
        self.finished = self._index(HEAD.size + layout_bytes, size) and bool(finished)
        for name in _NEWER_TABLES.keys() - self._types.keys():
            self._types[name], self._chunks[name] = _row_type(_NEWER_TABLES[name]), []
        self.strings = self.table("strings").tobytes().decode(errors="backslashreplace").split("\0")

    def _index(self, offset: int, size: int) -> bool:
        """Finds the chunks, and says whether they fill the file."""
        names = list(self._types)
        while offset + CHUNK.size <= size:
            number, length = CHUNK.unpack(os.pread(self._fd, CHUNK.size, offset))
            offset += CHUNK.size
            if (
                number >= len(names)
                or not 0 < length <= size - offset
                or length % self._types[names[number]].itemsize
            ):
                return False
            self._chunks[names[number]].append((offset, length))
            offset += length
        return offset == size

    def _read(self, name: str, chunks: list[tuple[int, int]]) -> Rows:
        buffer = np.empty(sum(length for _, length in chunks), np.uint8)
        filled = 0
        for offset, length in chunks:
            if os.preadv(self._fd, [buffer[filled : filled + length].data], offset) != length:
                raise ValueError("a stream shrank while it was read")
            filled += length
        return buffer.view(self._types[name])

    def count(self, name: str) -> int:
        return sum(length for _, length in self._chunks[name]) // self._types[name].itemsize

    def table(self, name: str) -> Rows:
        return self._read(name, self._chunks[name])

    def batches(self, name: str) -> Iterator[Rows]:
        batch_bytes = BATCH_ROWS * self._types[name].itemsize
        batch: list[tuple[int, int]] = []
        held = 0
        for chunk in self._chunks[name]:
            batch.append(chunk)
            held += chunk[1]
            if held >= batch_bytes:
                yield self._read(name, batch)
                batch, held = [], 0
        if batch:
            yield self._read(name, batch)
