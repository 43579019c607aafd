"""Seals host calls, and finds for each launch or copy the time of the call that started it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.clocks import Clocks
from gputime.capture.parquet import NULL, Labels, TableWriter
from gputime.capture.stream import Rows, Stream
from gputime.vendors.calls import kind_of, plain_name


class HostCalls:
    def __init__(self, stream: Stream, clocks: Clocks, writer: TableWriter) -> None:
        # One more than there are calls: the last is where an operation with no recorded call lands.
        total = stream.count("Call")
        self._ids = np.full(total + 1, np.iinfo(np.uint64).max, np.uint64)
        self._cpu_ns = np.full(total + 1, NULL, np.int64)
        self.failed: list[Rows] = []
        filled = 0
        for rows in stream.batches("Call"):
            rows = rows.take(np.argsort(rows["call"], kind="stable"))
            part = slice(filled, filled := filled + len(rows))
            self._ids[part] = rows["call"]
            self._cpu_ns[part] = np.maximum(rows["end_ns"], rows["start_ns"]) - rows["start_ns"]
            self.failed.append(rows[rows["result"] != 0])
            _write(rows, self._cpu_ns[part], stream.strings, clocks, writer)
        order = np.argsort(self._ids, kind="stable")
        self._ids = self._ids[order]
        self._cpu_ns = self._cpu_ns[order]
        del order
        self.shared = self._share_out(stream)

    def _positions(self, ids: NDArray[Any]) -> NDArray[np.intp]:
        positions = np.searchsorted(self._ids, ids)
        positions[self._ids[positions] != ids] = len(self._ids) - 1
        return positions

    def _share_out(self, stream: Stream) -> bool:
        """Divides each call's time evenly among what it started, so that sums stay true for graphs."""
        started = np.zeros(len(self._ids), np.uint32)
        for table in ("Launch", "Copy"):
            for rows in stream.batches(table):
                positions, counts = np.unique(self._positions(rows["call"]), return_counts=True)
                started[positions] += counts.astype(np.uint32)
        several = np.flatnonzero(started[:-1] > 1)
        self._cpu_ns[several] //= started[several]
        return len(several) > 0

    def cpu_ns(self, ids: NDArray[Any]) -> NDArray[np.int64]:
        return self._cpu_ns[self._positions(ids)]


def _write(
    rows: Rows, cpu_ns: NDArray[np.int64], strings: list[str], clocks: Clocks, writer: TableWriter
) -> None:
    if rows["name"].max() >= len(strings):
        raise ValueError("a call's name is missing from its stream")
    used = np.bincount(rows["name"]) > 0
    positions = (np.cumsum(used) - 1)[rows["name"]]
    names = [plain_name(strings[name]) for name in np.flatnonzero(used)]
    writer.write(
        "calls",
        {
            "start_ns": clocks.host(rows["start_ns"]),
            "cpu_ns": cpu_ns,
            "name": Labels(positions, names),
            "kind": Labels(positions, [kind_of(name) for name in names]),
            **{field: rows[field] for field in ("result", "thread", "call")},
        },
    )
