"""When a device was busy, and what the host did meanwhile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputime.analysis.results import Activity, Overlap
from gputime.analysis.span import BUCKETS, Span
from gputime.capture.parquet import quoted
from gputime.capture.store import Store
from gputime.capture.stretches import Stretches, Times, union_of
from gputime.limits import require_memory_for

# A gap this short is the host issuing the next launch; a longer one is the host doing something else.
SHORT_GAP_NS = 100_000
WAITS = "calls WHERE kind IN ('wait', 'blocking copy')"


class Work:
    """The times of one device's kernels and copies."""

    def __init__(self, store: Store, device: str) -> None:
        # Joining each launch to its shape costs as much as all the rest. A process of one device needs none.
        users = store.users_of(device)
        if all(len(process.devices) == 1 for process in users):
            keys = ", ".join(quoted(process.key) for process in users)
            own = f" WHERE process IN ({keys})" * (len(store.devices) > 1)
            starts, stops = store.intervals(store.near(device, "launches") + own, "gpu_ns")
        else:
            starts, stops = store.intervals("kernels WHERE device = $device", "gpu_ns", device=device)
        self.longest_ns = int((stops - starts).max(initial=0))
        self.kernels = Stretches(starts, stops)
        overlapping = starts[1:] < stops[:-1]
        self.several_kernels = Stretches(starts[1:][overlapping], stops[:-1][overlapping])
        del starts, stops
        copies = store.near(device, "copies")
        self.copies = Stretches(*store.intervals(f"{copies} WHERE device = $device", "gpu_ns", device=device))
        self.busy = union_of([self.kernels, self.copies])

    @property
    def _first_launch(self) -> Times:
        return (self.kernels if len(self.kernels.starts) else self.busy).starts[:1]

    def gaps(self) -> tuple[Times, Times]:
        """The starts and ends of the idle stretches after the first launch. There must be some work."""
        first = int(np.searchsorted(self.busy.starts, self._first_launch[0], "right")) - 1
        return self.busy.stops[first:-1], self.busy.starts[first + 1 :]

    def activity(self, span: Span) -> Activity:
        busy, first_launch = self.busy, self._first_launch
        if len(busy.starts) == 0:
            return Activity(0, 0.0, span.total_ns, 0, 0, 0, 0, 0, None, [0.0] * BUCKETS)
        gap_starts, gap_ends = self.gaps()
        gaps = span.within(gap_starts, gap_ends)
        short = gaps < SHORT_GAP_NS
        edges = span.bucket_edges()
        return Activity(
            busy_ns=busy.total_ns,
            busy_share=busy.total_ns / max(span.total_ns, 1),
            startup_ns=int((span.before(first_launch) - busy.before(first_launch))[0]),
            idle_ns=int(gaps.sum()),
            shutdown_ns=span.total_ns - int(span.before(busy.stops[-1:])[0]),
            short_gaps=int(np.count_nonzero(short)),
            short_gap_ns=int(gaps.sum(where=short)),
            longest_gap_ns=int(gaps.max(initial=0)),
            longest_gap_start_ns=int(gap_starts[gaps.argmax()]) if len(gaps) else None,
            busy_over_time=(
                np.diff(busy.before(edges)) / np.maximum(np.diff(span.before(edges)), 1)
            ).tolist(),
        )


def overlap_of(store: Store, works: Sequence[Work], span: Span) -> Overlap:
    busy, waits = union_of([work.busy for work in works]), Stretches(*store.intervals(WAITS, "cpu_ns"))
    gpu_only_ns = int(busy.within(waits.starts, waits.stops).sum())
    waits_ns = int(span.within(waits.starts, waits.stops).sum())
    return Overlap(
        host_only_ns=max(span.total_ns - busy.total_ns - waits_ns + gpu_only_ns, 0),
        both_ns=busy.total_ns - gpu_only_ns,
        gpu_only_ns=gpu_only_ns,
        host_waiting_ns=waits_ns - gpu_only_ns,
    )


class Timing(NamedTuple):
    works: dict[str, Work]  # by device
    span: Span
    wall_ns: int


def timing_of(store: Store) -> Timing:
    require_memory_for(store.count("launches") + store.count("copies"))
    works = {key: Work(store, key) for key in store.devices if store.recording.timed}
    last_work_ns = max((work.busy.last_ns for work in works.values()), default=0)
    wall_ns = store.recording.wall_ns or max([last_work_ns, *(process.end_ns for process in store.processes)])
    end_ns = max(wall_ns, last_work_ns, 1)  # a child may outlive the program
    return Timing(
        works,
        Span(store, [work.busy for work in works.values()], end_ns),
        end_ns if store.recording.block else wall_ns,
    )
