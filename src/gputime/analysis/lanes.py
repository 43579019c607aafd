"""Gives intervals lanes, so that none overlaps another in its lane, and one inside another lies below it."""

import numpy as np

from gputime.capture.stretches import Times

_MOST_NESTED = 64


def _in_turn(starts: Times, stops: Times, firsts: Times) -> Times:
    """The fewest lanes for each cluster, which begins at one of `firsts`. Each takes the one longest free."""
    positions, sizes = np.arange(len(starts)), np.diff(firsts, append=len(starts))
    by_stop = np.argsort(stops, kind="stable")
    open_at_start = positions + 1 - np.searchsorted(stops[by_stop], starts, "right")
    width, first = np.repeat(np.maximum.reduceat(open_at_start, firsts), sizes), np.repeat(firsts, sizes)
    follows = np.where(positions - first < width, positions, by_stop[positions - width])
    while not np.array_equal(leader := follows[follows], follows):
        follows = leader
    lanes: Times = follows - first
    return lanes


def lanes_of(starts: Times, stops: Times) -> Times:
    """The intervals must have lengths, and be in order of their starts, the longer first."""
    lanes, left = np.zeros(len(starts), np.int64), np.arange(len(starts))
    for depth in range(_MOST_NESTED + 1):
        reach = np.maximum.accumulate(stops)
        firsts = np.flatnonzero(np.append(True, starts[1:] >= reach[:-1]))
        if len(firsts) >= len(left):
            lanes[left] = depth
            break
        sizes = np.diff(firsts, append=len(left))
        holds_all = (stops[firsts] == reach[firsts + sizes - 1]) & (depth < _MOST_NESTED)
        tangled = np.repeat(~holds_all, sizes)
        if tangled.any():
            tangled_firsts = np.cumsum(sizes[~holds_all]) - sizes[~holds_all]
            lanes[left[tangled]] = depth + _in_turn(starts[tangled], stops[tangled], tangled_firsts)
        lanes[left[firsts[holds_all]]] = depth
        inner = ~tangled
        inner[firsts] = False
        left, starts, stops = left[inner], starts[inner], stops[inner]
    return lanes


class Lanes:
    """For one track's intervals, which come in batches, in order of time."""

    def __init__(self) -> None:
        self._stops = np.zeros(0, np.int64)  # of each lane's last

    def assign(self, starts: Times, stops: Times) -> Times:
        stops = np.maximum(stops, starts + 1)
        taken = np.flatnonzero(self._stops > starts[0])
        if len(taken):
            taken = taken[np.argsort(-self._stops[taken], kind="stable")]
            lanes = lanes_of(
                np.append(np.full(len(taken), starts[0] - 1), starts), np.append(self._stops[taken], stops)
            )
            # Those that are still open keep the lanes that they had.
            numbers = np.full(max(lanes.max() + 1, len(self._stops)), -1)
            numbers[lanes[: len(taken)]] = taken
            numbers[numbers < 0] = np.setdiff1d(np.arange(len(numbers)), taken)
            lanes = numbers[lanes[len(taken) :]]
        else:
            lanes = lanes_of(starts, stops)
        self._stops = np.pad(self._stops, (0, max(lanes.max() + 1 - len(self._stops), 0)))
        np.maximum.at(self._stops, lanes, stops)
        return lanes
