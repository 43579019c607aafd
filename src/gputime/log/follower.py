"""Reads a stream while it grows, and gives its work in excerpts that can each be sealed alone."""

from pathlib import Path

import numpy as np

from gputime.capture.stream import Rows, Stream
from gputime.record.seal.calls import names_and_kinds
from gputime.vendors.calls import STARTING_KINDS

_WORK, _OF_CALLS = ("Launch", "Copy"), ("Call", "Measured", "Metric")
_UNUSED = ("Memory", "Intent", "Message", "Tally", "Caller", "Frame", "Place", "Thread")
_EXCERPT_BYTES = 64 << 20
_CLOCK_ROWS = 10_000
# Calls wait for their work, which for some never comes.
_MOST_WAITING = 2_000_000


class Follower:
    def __init__(self, path: Path) -> None:
        """Raises HeadlessStream until the process has written the head."""
        self._file = path.open("rb")
        try:
            self.stream = Stream(self._file, 0)
        except BaseException:
            self._file.close()
            raise
        self._waiting = {name: self.stream.take(name) for name in (*_WORK, *_OF_CALLS, "Clock")}
        self._contexts = 0
        self.is_behind = False

    def close(self) -> None:
        self._file.close()

    def _starting(self, calls: Rows) -> Rows:
        _, kinds = names_and_kinds(calls, self.stream.strings)
        return calls[kinds.is_one_of(STARTING_KINDS) & (calls["result"] == 0)] if len(calls) else calls

    def excerpt(self, last: bool) -> Stream | None:
        """None if there is nothing new, unless it is the last."""
        stream, waiting = self.stream, self._waiting
        self.is_behind = stream.read_on(_EXCERPT_BYTES)
        last = last and not self.is_behind
        new = {name: stream.take(name) for name in (*waiting, *_UNUSED)}
        new["Call"] = self._starting(new["Call"])
        given = {}
        # Work waits for one more look, in which its call may come, or more nodes of its graph.
        fresh = np.concatenate([new[name]["call"] for name in _WORK])
        for name in _WORK:
            rows = np.concatenate([waiting[name], new[name]])
            held = np.isin(rows["call"], fresh[fresh != 0]) & (not last)
            given[name], waiting[name] = rows[~held], rows[held]
        calls = np.concatenate([given[name]["call"] for name in _WORK])
        for name in _OF_CALLS:
            rows = np.concatenate([waiting[name], new[name]])
            used = np.isin(rows["call"], calls)
            given[name], waiting[name] = rows[used], rows[~used][-_MOST_WAITING:]
        given["Clock"] = waiting["Clock"] = np.concatenate([waiting["Clock"], new["Clock"]])[-_CLOCK_ROWS:]
        known, self._contexts = self._contexts, stream.count("Context")
        return stream.with_rows(given) if len(calls) or known < self._contexts or last else None
