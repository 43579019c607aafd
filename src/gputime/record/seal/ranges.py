"""Seals a process's ranges, and gives each its place in a tree: its scope."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.parquet import NULL, Labels, TableWriter
from gputime.capture.paths import NONE, Positions, paths_of
from gputime.capture.stream import Rows, Stream
from gputime.capture.stretches import Times
from gputime.record.seal.nesting import Nesting

# Deeper ranges count as part of the one at this depth.
MOST_LEVELS = 64
_OPEN = np.iinfo(np.int64).max
_SERVING = "pt_autograd"


def serving_threads(stream: Stream) -> set[int]:
    return {
        thread
        for thread, name in stream.table("Thread").tolist()
        if stream.strings[name].startswith(_SERVING)
    }


def _heads(parents: Positions, passed_over: NDArray[np.bool_]) -> Positions:
    """For each range, itself or its nearest ancestor that is not passed over."""
    heads = np.where(passed_over, parents, np.arange(len(parents)))
    while passed_over[heads].any():
        heads = heads[heads]
    return heads


class Ranges:
    def __init__(
        self, rows: Rows, closings: Rows, strings: list[str], start_monotonic_ns: int, serving: set[int]
    ) -> None:
        """From the rows of the tables Opening and Closing."""
        self.dropped, self._strings = 0, strings
        self._rows = rows = rows.take(np.argsort(rows["range"]))  # ids rise with time
        self._starts = rows["time_ns"].astype(np.int64) - start_monotonic_ns
        self._ends = np.full(len(rows), _OPEN)
        closings = closings[np.isin(closings["range"], rows["range"])]
        self._ends[np.searchsorted(rows["range"], closings["range"])] = (
            closings["time_ns"].astype(np.int64) - start_monotonic_ns
        )
        self._nesting = Nesting(self._ends, rows["thread"], rows["pushed"] != 0)
        self._plant(self._nesting.innermost(np.arange(len(rows)), self._ends, rows["thread"], serving))

    @classmethod
    def of_stream(cls, stream: Stream, start_monotonic_ns: int) -> "Ranges":
        tables = stream.table("Opening"), stream.table("Closing")
        ranges = cls(*tables, stream.strings, start_monotonic_ns, serving_threads(stream))
        ranges.dropped = stream.dropped
        return ranges

    def _plant(self, parents: Positions) -> None:
        rows = self._rows
        labels = np.unique(rows["name"].astype(np.int64) << 32 | rows["domain"], return_inverse=True)[1]
        # A server's requests lie in one another by chance.
        heads = _heads(parents, (rows["pushed"] == 0) & (parents != NONE) & (labels[parents] == labels))
        parents = np.where(parents == NONE, NONE, heads[parents])
        paths = paths_of(parents, labels, np.flatnonzero(heads == np.arange(len(rows))), MOST_LEVELS)
        self._examples, self._outer, self._own_scopes = paths.examples, paths.parents, paths.of_members[heads]
        self._scopes = np.append(self._own_scopes[_heads(parents, self._own_scopes == NULL)], NULL)
        self.count = len(self._examples)

    def scopes_at(self, times: Times, threads: NDArray[Any], serving: set[int]) -> NDArray[Any]:
        begun = np.searchsorted(self._starts, times, "right")
        return self._scopes[self._nesting.innermost(begun, times, threads, serving)]

    def _labels(self, positions: Positions | slice) -> dict[str, Labels]:
        return {field: Labels(self._rows[field][positions], self._strings) for field in ("name", "domain")}

    def write_scopes(self, writer: TableWriter) -> None:
        kind = Labels(np.zeros(self.count, int), ["range"])
        writer.write(
            "scopes",
            {
                "id": np.arange(self.count),
                "parent": self._outer,
                "kind": kind,
                **self._labels(self._examples),
            },
        )

    def write(self, writer: TableWriter) -> None:
        self.write_scopes(writer)
        times = {
            "start_ns": self._starts,
            "end_ns": np.where(self._ends == _OPEN, NULL, np.maximum(self._ends, 0)),
        }
        writer.write(
            "ranges",
            {
                **times,
                **self._labels(slice(None)),
                "thread": self._rows["thread"],
                "range_id": self._own_scopes,
            },
        )
