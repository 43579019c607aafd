"""Seals host calls, and finds for each launch or copy the call that started it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.clocks import Clocks
from gputime.capture.parquet import NULL, Labels, TableWriter
from gputime.capture.stream import Rows, Stream
from gputime.capture.stretches import Stretches
from gputime.record.seal.origins import Origins
from gputime.vendors.calls import STARTING_KINDS, kind_of, plain_name

# Ranges and pauses are on another clock than CUDA's calls, so a call is placed a little after its start.
_CLOCK_DOUBT_NS = 2000


class HostCalls:
    def __init__(
        self, stream: Stream, clocks: Clocks, writer: TableWriter, origins: Origins, kept: Stretches | None
    ) -> None:
        """`kept` is when the recording was on, unless that is always."""
        self.failed: list[Rows] = []
        self.granting_access: list[int] = []
        self._kept = kept
        # One more than there are calls: the last is where an operation with no recorded call lands.
        self._ids = np.empty(stream.count("Call") + 1, np.uint64)
        self._passed_on = {"cpu_ns": np.empty(len(self._ids), np.int64)}
        filled = 0
        for rows in stream.batches("Call"):
            rows = rows.take(np.argsort(rows["call"], kind="stable"))
            names, kinds = names_and_kinds(rows, stream.strings)
            start_ns = clocks.host(rows["start_ns"])
            cpu_ns = (np.maximum(rows["end_ns"], rows["start_ns"]) - rows["start_ns"]).astype(np.int64)
            inside_ns = start_ns + np.minimum(cpu_ns // 2, _CLOCK_DOUBT_NS)
            passed_on = {"cpu_ns": cpu_ns, **origins.of(rows, inside_ns)}
            on = kept.holds(inside_ns) if kept else slice(None)
            columns = {
                "start_ns": start_ns,
                **passed_on,
                **{field: rows[field] for field in ("result", "thread", "call")},
            }
            labels = {
                "name": Labels(names.positions[on], names.texts),
                "kind": Labels(kinds.positions[on], kinds.texts),
            }
            writer.write("calls", {**labels, **{name: column[on] for name, column in columns.items()}})

            self.failed.append(rows[on][rows["result"][on] != 0])
            self.granting_access += rows["call"][names.is_one_of(["cuMemSetAccess"])].tolist()
            # A call shares its id with those inside it, such as the loading of its module.
            starting = np.flatnonzero(kinds.is_one_of(STARTING_KINDS) & (rows["call"] != 0))
            part = slice(filled, filled := filled + len(starting))
            self._ids[part] = rows["call"][starting]
            for name, column in (passed_on if isinstance(on, slice) else {**passed_on, "kept": on}).items():
                if name not in self._passed_on:
                    self._passed_on[name] = np.empty(len(self._ids), np.int32)
                self._passed_on[name][part] = column[starting]
        self._ids[filled] = np.iinfo(np.uint64).max
        order = np.argsort(self._ids[: filled + 1], kind="stable")
        self._ids = self._ids[order]
        for name in self._passed_on:
            self._passed_on[name][filled] = NULL
            self._passed_on[name] = self._passed_on[name][order]
        del order
        self._was_kept = self._passed_on.pop("kept", np.array([NULL]))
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
                calls, counts = np.unique(rows["call"], return_counts=True)
                started[self._positions(calls)] += counts.astype(np.uint32)
        several = np.flatnonzero(started[:-1] > 1)
        self._passed_on["cpu_ns"][several] //= started[several]
        return len(several) > 0

    def kept_of(self, work: Rows, clocks: Clocks) -> Rows:
        """The work that was launched while the recording was on. Where that is not known, that began then."""
        if not self._kept:
            return work
        known = self._was_kept[self._positions(work["call"])]
        return work[np.where(known == NULL, self._kept.holds(clocks.host(work["start_ns"])), known == 1)]

    def passed_on(self, ids: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """What work takes from the call that started it."""
        positions = self._positions(ids)
        return {name: column[positions] for name, column in self._passed_on.items()}


def names_and_kinds(calls: Rows, strings: list[str]) -> tuple[Labels, Labels]:
    used, positions = Labels(calls["name"], strings).compact()
    names = [plain_name(name) for name in used]
    return Labels(positions, names), Labels(positions, [kind_of(name) for name in names])
