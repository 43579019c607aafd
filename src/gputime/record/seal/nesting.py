"""Which range a moment belongs to, and which range another lies in.

A thread's own ranges come first. Failing those, it is in any thread's start/end ranges; and a thread that
works for the others, as PyTorch's for the backward pass, is in any range at all. Of several, the one that
began last wins.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.paths import NONE, Positions
from gputime.capture.stretches import Times


def _groups(keys: NDArray[Any]) -> Iterator[tuple[int, Positions]]:
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)


class _Lane:
    """Some of the ranges. Each points to the nearest earlier one that lasts at least as long."""

    def __init__(self, members: Positions, all_ends: Times) -> None:
        self._members = np.append(members, NONE)
        self._ends = np.append(all_ends[members], np.iinfo(np.int64).max)  # where NONE leads
        self._outer = np.arange(len(members)) - 1
        self._climb(self._outer, self._ends[:-1])

    def _climb(self, found: Positions, until: Times) -> None:
        short = np.flatnonzero(self._ends[found] < until)
        while len(short):
            found[short] = self._outer[found[short]]
            short = short[self._ends[found[short]] < until[short]]

    def innermost(self, begun: Positions, until: Times) -> Positions:
        """Of the first `begun` of all ranges, the last in this lane that is open until then."""
        found = np.searchsorted(self._members[:-1], begun) - 1
        self._climb(found, until)
        return self._members[found]


class Nesting:
    def __init__(self, ends: Times, threads: NDArray[Any], pushed: NDArray[np.bool_]) -> None:
        """The ranges are in order of their starts."""
        self._own = {thread: _Lane(members, ends) for thread, members in _groups(threads)}
        self._started, self._all = _Lane(np.flatnonzero(~pushed), ends), _Lane(np.arange(len(ends)), ends)

    def innermost(
        self, begun: Positions, until: Times, threads: NDArray[Any], serving: set[int]
    ) -> Positions:
        found = np.full(len(begun), NONE)
        for thread, asked in _groups(threads):
            for lane in (self._own.get(thread), self._all if thread in serving else self._started):
                if lane:
                    found[asked] = lane.innermost(begun[asked], until[asked])
                    asked = asked[found[asked] == NONE]
        return found
