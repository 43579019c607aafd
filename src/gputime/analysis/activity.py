"""When a device was busy: the union of its kernels and copies, so that overlap counts once."""

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.results import Activity
from gputime.capture.store import Store

Times = NDArray[np.int64]

BUCKETS = 100
# A gap this short is the host issuing the next launch; a longer one is the host doing something else.
SHORT_GAP_NS = 100_000


class BusyTime:
    """A device's disjoint stretches of work, in order."""

    def __init__(self, store: Store, device: str) -> None:
        # Joining every launch to its shape costs as much as all the rest, and one device needs no join.
        launches = "launches" if len(store.devices) == 1 else "kernels WHERE device = $device"
        query = f"""
            SELECT start_ns AS start, start_ns + gpu_ns AS stop, true AS kernel FROM {launches} UNION ALL
            SELECT start_ns, start_ns + gpu_ns, false FROM copies WHERE device = $device
        """
        work = store.database.execute(query, {"device": device}).fetchnumpy()
        starts, stops, kernel = (np.asarray(work[name]) for name in ("start", "stop", "kernel"))
        self.first_launch_ns = int(
            starts.min(where=kernel if kernel.any() else True, initial=np.iinfo(np.int64).max)
        )
        self.starts, self.stops = union(starts, stops)
        self.last_ns = int(self.stops[-1]) if len(self.stops) else 0

    def activity(self, end_ns: int) -> Activity:
        if len(self.starts) == 0:
            return Activity(0, 0.0, end_ns, 0, 0, 0, 0, 0, None, [0.0] * BUCKETS)
        done_ns = self.stops - self.starts
        np.cumsum(done_ns, out=done_ns)

        def busy_before(times: Times) -> Times:
            last = np.maximum(np.searchsorted(self.starts, times, "right") - 1, 0)
            return np.maximum(done_ns[last] - np.maximum(self.stops[last] - times, 0), 0)  # type: ignore[no-any-return]

        first = int(np.searchsorted(self.starts, self.first_launch_ns, "right")) - 1
        gaps = self.starts[first + 1 :] - self.stops[first:-1]
        short = gaps < SHORT_GAP_NS
        edges = np.linspace(0, end_ns, BUCKETS + 1).astype(np.int64)
        return Activity(
            busy_ns=int(done_ns[-1]),
            busy_share=int(done_ns[-1]) / end_ns,
            startup_ns=self.first_launch_ns - int(busy_before(np.array([self.first_launch_ns]))[0]),
            idle_ns=int(gaps.sum()),
            shutdown_ns=end_ns - int(self.stops[-1]),
            short_gaps=int(np.count_nonzero(short)),
            short_gap_ns=int(gaps.sum(where=short)),
            longest_gap_ns=int(gaps.max(initial=0)),
            longest_gap_start_ns=int(self.stops[first + gaps.argmax()]) if len(gaps) else None,
            busy_over_time=(np.diff(busy_before(edges)) / np.maximum(np.diff(edges), 1)).tolist(),
        )


def union(starts: Times, stops: Times) -> tuple[Times, Times]:
    """Sorts its arguments. With starts and stops each in order, a gap is a start past the stop before it."""
    starts.sort(kind="stable")
    stops.sort(kind="stable")
    edges = np.ones(len(starts) + 1, bool)
    np.greater(starts[1:], stops[:-1], out=edges[1:-1])
    return starts[edges[:-1]], stops[edges[1:]]
