"""Merges neighbouring events into bars, whose counts and times add up to those of the events."""

from typing import NamedTuple

import numpy as np

from gputime.analysis.timeline import Piece
from gputime.capture.stretches import Times

# Deeper ones share the last.
MOST_LANES = 32
_LABEL_BITS = 22


class Bars(NamedTuple):
    """In order of their tracks, lanes and starts."""

    tracks: Times
    lanes: Times
    starts: Times
    stops: Times
    labels: Times  # of the longest event
    links: Times  # zero for a bar of several
    counts: Times
    busy_ns: Times


def bars_of(piece: Piece, kept_share: float) -> Bars:
    """The longest events and the longest gaps stay as they are, and the rest is cut evenly."""
    lanes = np.minimum(piece.lanes, MOST_LANES - 1)
    rows = piece.tracks * MOST_LANES + lanes
    order = np.argsort(rows, kind="stable") if lanes.any() else slice(None)
    rows, starts, stops, labels, links = (
        column[order] for column in (rows, piece.starts, piece.stops, piece.labels, piece.links)
    )
    lengths, begins = stops - starts, np.ones(len(rows), bool)
    if kept_share < 1 < len(rows):
        weights = np.maximum(starts[1:] - stops[:-1], np.maximum(lengths[1:], lengths[:-1]))
        cut = int((len(weights) - 1) * (1 - kept_share / 2))
        begins[1:] = (weights > np.partition(weights, cut)[cut]) | (rows[1:] != rows[:-1])
        begins[:: round(2 / kept_share)] = True
    firsts = np.flatnonzero(begins)
    counts = np.diff(firsts, append=len(rows))
    by_length = np.minimum(lengths, 1 << 40) << _LABEL_BITS | labels
    return Bars(
        rows[firsts] // MOST_LANES,
        rows[firsts] % MOST_LANES,
        starts[firsts],
        np.maximum.reduceat(stops, firsts),
        np.maximum.reduceat(by_length, firsts) % (1 << _LABEL_BITS),
        np.where(counts == 1, links[firsts], 0),
        counts,
        np.add.reduceat(lengths, firsts),
    )
