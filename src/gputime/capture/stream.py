"""Reads a stream, keeping every whole chunk of one that was cut short."""

import copy
import json
import os
import re
from collections.abc import Iterator, Mapping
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
    **{name: [["id", "<u4"]] for name in ("Context", "Edge", "Thread", "Caller")},
}


class HeadlessStream(Exception):
    """The process made the file but never got its header onto the disk."""


def _row_type(fields: list[list[str]]) -> "np.dtype[Any]":
    if not fields or not all(re.fullmatch(r"<([iu][1248]|f8)", kind) for _, kind in fields):
        raise ValueError("a stream has a field of an unknown type")
    return np.dtype([(name, kind) for name, kind in fields])


def optional(rows: Rows, *fields: str) -> dict[str, NDArray[Any]]:
    """Columns from those of the fields that the rows have: an older stream lacks some."""
    return {field: rows[field] for field in fields if field in (rows.dtype.names or ())}


class Stream:
    def __init__(self, file: BinaryIO, most_bytes: int = 1 << 62) -> None:
        self._fd = file.fileno()
        head = os.pread(self._fd, HEAD.size, 0)
        if len(head) < HEAD.size:
            raise HeadlessStream
        magic, *_, layout_bytes = HEAD.unpack(head)
        if magic != MAGIC:
            raise ValueError("a stream does not begin as gputime writes it")
        self._offset = HEAD.size + layout_bytes
        if self._offset > os.fstat(self._fd).st_size:
            raise HeadlessStream
        layout = json.loads(os.pread(self._fd, layout_bytes, HEAD.size))
        self.api = str(layout["api"])
        self.pid = int(layout["pid"])
        self._types = {"strings": np.dtype("u1")} | {
            name: _row_type(fields) for name, fields in layout["tables"]
        }
        self._numbered = list(self._types)
        for name in _NEWER_TABLES.keys() - self._types.keys():
            self._types[name] = _row_type(_NEWER_TABLES[name])
        self._chunks: dict[str, list[tuple[int, int]]] = {name: [] for name in self._types}
        self._given: Mapping[str, Rows] = {}
        self.strings: list[str] = [""]
        self.read_on(most_bytes)

    def read_on(self, most_bytes: int) -> bool:
        """Finds about this much of the chunks that have come since. Says whether it stopped at that limit."""
        _, self.dropped, self.write_errno, finished, _ = HEAD.unpack(os.pread(self._fd, HEAD.size, 0))
        size, limit = os.fstat(self._fd).st_size, self._offset + most_bytes
        while self._offset + CHUNK.size <= size and self._offset < limit:
            number, length = CHUNK.unpack(os.pread(self._fd, CHUNK.size, self._offset))
            start = self._offset + CHUNK.size
            if (
                number >= len(self._numbered)
                or not 0 < length <= size - start
                or length % self._types[self._numbered[number]].itemsize
            ):
                break
            self._chunks[self._numbered[number]].append((start, length))
            self._offset = start + length
        self.finished = bool(finished) and self._offset == size
        self.strings[-1:] = self.take("strings").tobytes().decode(errors="backslashreplace").split("\0")
        return bool(self._offset >= limit)

    def take(self, name: str) -> Rows:
        """The rows that have been found since they were last taken."""
        rows, self._chunks[name] = self.table(name), []
        return rows

    def with_rows(self, tables: Mapping[str, Rows]) -> "Stream":
        """A stream that has these rows in place of its own."""
        other = copy.copy(self)
        other._given = tables
        return other

    def _read(self, name: str, chunks: list[tuple[int, int]]) -> Rows:
        buffer = np.empty(sum(length for _, length in chunks), np.uint8)
        filled = 0
        for offset, length in chunks:
            if os.preadv(self._fd, [buffer[filled : filled + length].data], offset) != length:
                raise ValueError("a stream shrank while it was read")
            filled += length
        return buffer.view(self._types[name])

    def count(self, name: str) -> int:
        if name in self._given:
            return len(self._given[name])
        return sum(length for _, length in self._chunks[name]) // self._types[name].itemsize

    def table(self, name: str) -> Rows:
        return self._given[name] if name in self._given else self._read(name, self._chunks[name])

    def batches(self, name: str) -> Iterator[Rows]:
        if name in self._given:
            yield from [self._given[name]] * (self.count(name) > 0)
            return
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
