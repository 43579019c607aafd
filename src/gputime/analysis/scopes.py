"""Time by part of the program: the trees of ranges and of callers, merged over processes."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.span import Span
from gputime.capture.paths import NONE, Positions, paths_of
from gputime.capture.store import Store

RANGE, CALLER = "range", "caller"
# A range's calls are how often it was open, and a caller's are those that it made to the GPU.
HOST, WORK = ("calls", "host_ns"), ("launches", "copies", "gpu_ns")
_MOST_LEVELS = 4096

_MEMBERS = """
    CREATE OR REPLACE TEMP TABLE members AS
    SELECT *, row_number() OVER () - 1 AS member,
           dense_rank() OVER (ORDER BY name, domain, file, line) - 1 AS label
    FROM scopes WHERE kind = $kind
"""
_FOREST = """
    SELECT coalesce(outers.member, -1) AS parent, members.label FROM members
    LEFT JOIN members AS outers ON outers.process = members.process AND outers.id = members.parent
    ORDER BY members.member
"""
_LABELS = """
    SELECT coalesce(name, '(unnamed)'), domain, file, line
    FROM (SELECT DISTINCT label, name, domain, file, line FROM members SEMI JOIN wanted USING (label))
    JOIN wanted USING (label) ORDER BY position
"""
_LAUNCHES = """
    SELECT process, {kind}_id AS id, count(*) AS launches, 0 AS copies,
           coalesce(sum(gpu_ns), 0)::BIGINT AS gpu_ns
    FROM {source} GROUP BY ALL
"""
_BY_MEMBER = """
    SELECT coalesce(member, -1) AS member, found.* EXCLUDE (process, id)
    FROM ({}) AS found LEFT JOIN members USING (process, id)
"""
_CHOSEN = "kernels WHERE mangled_name IN (SELECT unnest($symbols::VARCHAR[]))"
_COPIES = "SELECT process, {kind}_id, 0, count(*), sum(gpu_ns)::BIGINT FROM copies GROUP BY ALL"
# A call has the id of those inside it, and counts once. Most launches have none, and need no grouping.
_CALLS = """
    WITH placed AS NOT MATERIALIZED (FROM calls WHERE caller_id NOT NULL),
    nested AS MATERIALIZED (SELECT DISTINCT process, call FROM placed WHERE kind != 'launch' OR result != 0)
    SELECT process, caller_id AS id, count(*) AS calls, sum(cpu_ns)::BIGINT AS host_ns FROM (
        SELECT process, caller_id, cpu_ns FROM placed ANTI JOIN nested USING (process, call)
        UNION ALL SELECT process, caller_id, max(cpu_ns) FROM placed SEMI JOIN nested USING (process, call)
        GROUP BY process, caller_id, call
    ) GROUP BY ALL
"""
_OPEN_TIMES = """
    SELECT process, range_id AS id, least(greatest(start_ns, 0), $end_ns) AS starts,
           least(coalesce(end_ns, $end_ns), $end_ns) AS stops
    FROM ranges WHERE range_id NOT NULL
"""

Column = NDArray[np.int64]


class Label(NamedTuple):
    name: str
    domain: str | None = None
    file: str | None = None
    line: int | None = None


class Tree:
    """Its columns have a place for each node. A node's work includes its children's."""

    def __init__(self, store: Store, kind: str, span: Span, symbols: Collection[str] | None = None) -> None:
        """With symbols, only those kernels count."""
        self.kind, self._database, self._has_filter = kind, store.database, symbols is not None
        store.rows(_MEMBERS, kind=kind)
        parents, labels = (
            np.asarray(column, np.intp) for column in store.database.execute(_FOREST).fetchnumpy().values()
        )
        paths = paths_of(parents, labels, np.arange(len(parents)), _MOST_LEVELS)
        self._nodes, self._levels = np.append(paths.of_members, NONE), paths.levels
        self.parents, self.labels = paths.parents, labels[paths.examples]

        if symbols is None:
            nodes, work = self._by_node(
                f"{_LAUNCHES} UNION ALL {_COPIES}".format(kind=kind, source="launches")
            )
        else:
            nodes, work = self._by_node(_LAUNCHES.format(kind=kind, source=_CHOSEN), symbols=list(symbols))
        self.outside = {name: int(work[name][nodes == NONE].sum()) for name in WORK}
        self.total_gpu_ns = int(work["gpu_ns"].sum())
        self.sums = {name: self._summed(nodes, work[name]) for name in WORK}
        self.sums["own_gpu_ns"] = self.sums["gpu_ns"].copy()
        if kind == RANGE:
            nodes, times = self._by_node(_OPEN_TIMES, end_ns=span.last_ns)
            host = {
                "calls": np.ones(len(nodes), np.int64),
                "host_ns": span.within(times["starts"], times["stops"]),
            }
        else:
            nodes, host = self._by_node(_CALLS)
        self.sums |= {name: self._summed(nodes, host[name]) for name in HOST}
        for name in WORK if kind == RANGE else WORK + HOST:
            self._add_up(self.sums[name])

    def _by_node(self, query: str, **parameters: Any) -> tuple[Positions, dict[str, Column]]:
        found = self._database.execute(_BY_MEMBER.format(query), parameters).fetchnumpy()
        columns = {name: np.asarray(column, np.int64) for name, column in found.items()}
        return self._nodes[columns.pop("member")], columns

    def _summed(self, nodes: Positions, values: Column) -> Column:
        sums = np.zeros(len(self.parents) + 1, np.int64)
        np.add.at(sums, nodes, values)
        return sums[:-1]

    def _add_up(self, column: Column) -> None:
        for level in self._levels[:0:-1]:
            np.add.at(column, self.parents[level], column[level])

    def ranked(self) -> tuple[Positions, Positions]:
        """The nodes that have anything, by parent and the costliest first; and the rank of each there."""
        sums = self.sums
        kept = np.flatnonzero(
            sums["launches"] if self._has_filter else sums["launches"] + sums["copies"] + sums["calls"]
        )
        keys = [-sums[name][kept] for name in ("host_ns", "launches", "gpu_ns")]
        nodes = kept[np.lexsort((*keys, self.parents[kept]))]
        return nodes, np.arange(len(nodes)) - np.searchsorted(self.parents[nodes], self.parents[nodes])

    def walk(self, nodes: Positions) -> list[tuple[int, int]]:
        """The depth and number of those of the ranked nodes that the root leads to, children next."""
        families = np.searchsorted(self.parents[nodes], np.arange(NONE, len(self.parents) + 1)).tolist()
        listed, walked, waiting = nodes.tolist(), [], [(-1, NONE)]
        while waiting:
            depth, node = waiting.pop()
            walked.append((depth, node))
            waiting += [
                (depth + 1, child) for child in reversed(listed[families[node + 1] : families[node + 2]])
            ]
        return walked[1:]

    def described(self, labels: Positions) -> list[Label]:
        self._database.register("wanted", {"label": labels, "position": np.arange(len(labels))})
        return [Label(*row) for row in self._database.execute(_LABELS).fetchall()]
