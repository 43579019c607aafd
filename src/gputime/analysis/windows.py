"""Cuts a table into stretches of time that each fit in memory."""

import itertools

from gputime.capture.store import Store

WINDOW_ROWS = 400_000
_SAMPLES_A_WINDOW = 100
_EDGES = """
    SELECT DISTINCT start_ns FROM {source} WHERE hash(start_ns) % {one_in} = 0
    QUALIFY row_number() OVER (ORDER BY start_ns) % {step} = 0 ORDER BY start_ns
"""


def windows_of(store: Store, source: str) -> list[str]:
    """Conditions on `start_ns`, in order of time, that between them hold for each row once."""
    if store.count(source) <= WINDOW_ROWS:
        return ["true"]
    query = _EDGES.format(source=source, one_in=WINDOW_ROWS // _SAMPLES_A_WINDOW, step=_SAMPLES_A_WINDOW)
    edges = [-(1 << 62), *(edge for (edge,) in store.rows(query)), 1 << 62]
    return [f"start_ns >= {first} AND start_ns < {last}" for first, last in itertools.pairwise(edges)]
