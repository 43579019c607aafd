"""The time that shares are of: all of the run, or the parts of it that were recorded and asked for."""

from collections.abc import Sequence

import numpy as np

from gputime.capture.store import Store
from gputime.capture.stretches import Stretches, Times, union_of

BUCKETS = 100


class Span:
    def __init__(self, store: Store, busy: Sequence[Stretches], end_ns: int) -> None:
        """Work belongs to it also where it ends after the recording has paused."""
        working = [process for process in store.processes if process.devices] or store.processes
        windows = [process.windows for process in working]
        self._parts: Stretches | None = None
        self.total_ns, self.first_ns, self.last_ns = end_ns, 0, end_ns
        always_on = not windows or None in windows
        if store.stretch or not always_on:
            listed = [[0, end_ns]] if always_on else [window for some in windows for window in some or ()]
            edges = np.minimum(np.array(listed, np.int64).reshape(-1, 2), end_ns)
            if store.stretch:
                edges = np.clip(edges, *store.stretch)
            self._parts = parts = union_of([Stretches(edges[:, 0].copy(), edges[:, 1].copy()), *busy])
            self.total_ns, self.first_ns, self.last_ns = (
                parts.total_ns,
                int(parts.starts.min(initial=end_ns)),
                parts.last_ns,
            )
        self.is_whole = self._parts is None

    def before(self, times: Times) -> Times:
        """How much of it lies before each time."""
        return self._parts.before(times) if self._parts else times

    def within(self, starts: Times, stops: Times) -> Times:
        return self.before(stops) - self.before(starts)

    def bucket_edges(self) -> Times:
        """The times that divide it evenly."""
        shares = np.linspace(0, self.total_ns, BUCKETS + 1).astype(np.int64)
        if not self._parts or not self.total_ns:
            return shares
        done_ns = self._parts.before(self._parts.stops)
        part = np.searchsorted(done_ns, shares)
        edges: Times = self._parts.stops[part] - (done_ns[part] - shares)
        return edges
