"""Ranges by name."""

import numpy as np

from gputime import units
from gputime.analysis.results import Range
from gputime.analysis.scopes import RANGE, Tree
from gputime.analysis.span import Span
from gputime.capture.parquet import quoted
from gputime.capture.paths import NONE
from gputime.capture.store import Store
from gputime.errors import GputimeError

# Names such as "step 1234" make as many as there are ranges. `--by range` has them all.
MOST_RANGES = 1000
_INSIDE = """
    CREATE TABLE inside AS WITH RECURSIVE found AS (
        SELECT process, id FROM scopes WHERE kind = 'range' AND name = {name}
        UNION SELECT scopes.process, scopes.id FROM scopes
        JOIN found ON scopes.process = found.process AND parent = found.id
    ) FROM found
"""


def ranges_of(store: Store, span: Span) -> list[Range]:
    """A range within another of its name adds no time."""
    tree = Tree(store, RANGE, span)
    outermost, ancestors = np.ones(len(tree.labels), bool), tree.parents
    while (inner := ancestors != NONE).any():
        outermost &= ~inner | (tree.labels[ancestors] != tree.labels)
        ancestors = np.where(inner, tree.parents[ancestors], NONE)
    calls, host_ns, launches, gpu_ns = (
        np.bincount(tree.labels, tree.sums[name] * (outermost | (name == "calls"))).astype(np.int64)
        for name in ("calls", "host_ns", "launches", "gpu_ns")
    )
    top = np.lexsort((-host_ns, -launches, -gpu_ns))[:MOST_RANGES]
    top, timed = top[calls[top] > 0], store.recording.timed
    return [
        Range(
            label.name,
            label.domain,
            int(calls[at]),
            int(host_ns[at]),
            int(launches[at]),
            int(gpu_ns[at]) if timed else None,
        )
        for at, label in zip(top.tolist(), tree.described(top), strict=True)
    ]


def narrow_to_range(store: Store, name: str) -> None:
    """From now on the store has only the work that was launched inside ranges of this name."""
    names = [
        name
        for (name,) in store.rows(
            "SELECT DISTINCT name FROM scopes WHERE kind = 'range' AND name NOT NULL ORDER BY name"
        )
    ]
    if name not in names:
        known = (
            f"It has {units.some(names, 5)}."
            if names
            else "It has none: mark some with NVTX or gputime.range."
        )
        raise GputimeError(f"The capture has no range '{name}'. {known}")
    store.database.execute(_INSIDE.format(name=quoted(name)))
    for table in ("launches", "copies", "calls"):
        store.narrow(table, "(process, range_id) IN (FROM inside)")
    store.narrow("metrics", "(process, call) IN (SELECT process, call FROM launches)")
