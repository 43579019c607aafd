"""Sets of times, as disjoint stretches in order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]


class Stretches:
    """The union of intervals, so that overlap counts once. It sorts its arguments, and may keep them."""

    def __init__(self, starts: Times, stops: Times) -> None:
        # With starts and stops each in order, a gap is a start past the stop before it.
        starts.sort(kind="stable")
        stops.sort(kind="stable")
        edges = np.ones(len(starts) + 1, bool)
        np.greater(starts[1:], stops[:-1], out=edges[1:-1])
        # Work that never overlaps is common, and copying it is most of a large report's time.
        self.starts, self.stops = (starts, stops) if edges.all() else (starts[edges[:-1]], stops[edges[1:]])
        self._done_ns = self.stops - self.starts
        np.cumsum(self._done_ns, out=self._done_ns)
        self.total_ns = int(self._done_ns[-1]) if len(starts) else 0
        self.last_ns = int(self.stops[-1]) if len(starts) else 0

    def before(self, times: Times) -> Times:
        """How much of the set lies before each time."""
        if len(self.starts) == 0:
            return np.zeros_like(times)
        last = np.maximum(np.searchsorted(self.starts, times, "right") - 1, 0)
        done_ns: Times = self._done_ns[last] - np.maximum(self.stops[last] - times, 0)
        return np.maximum(done_ns, 0)

    def holds(self, times: Times) -> NDArray[np.bool_]:
        held: NDArray[np.bool_] = np.searchsorted(self.starts, times, "right") > np.searchsorted(
            self.stops, times
        )
        return held

    def within(self, starts: Times, stops: Times) -> Times:
        return self.before(stops) - self.before(starts)


def union_of(sets: Sequence[Stretches]) -> Stretches:
    filled = [one for one in sets if len(one.starts)]
    if len(filled) == 1:
        return filled[0]
    nothing = np.empty(0, np.int64)
    return Stretches(
        np.concatenate([nothing, *(one.starts for one in filled)]),
        np.concatenate([nothing, *(one.stops for one in filled)]),
    )
