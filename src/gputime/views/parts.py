"""The trees of ranges and callers, and the causes of idle time."""

from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import numpy as np

from gputime import units
from gputime.analysis.idle import Cause
from gputime.analysis.names import caller_place, function_name
from gputime.analysis.results import Activity
from gputime.analysis.scopes import HOST, RANGE, WORK, Label, Tree
from gputime.capture.tables import table_from
from gputime.views.terminal import printable, table

_MOST_CHILDREN = 20
_MOST_CAUSES = 20
_MORE = "… {:,} more, which --format csv lists"
_BATCH_ROWS = 100_000
_ORIGIN = {"file": "VARCHAR", "line": "INTEGER"}

Blamed = Sequence[tuple[str, Activity, list[tuple[Cause, int]]]]  # by device


def words_for(label: Label, kind: str) -> str:
    if kind == RANGE:
        return f"{label.domain}: {label.name}" if label.domain else label.name
    place = caller_place(label.name, label.file, label.line)
    return f"{place}  {function_name(label.name)}" if label.line else place


def outside_of(tree: Tree) -> list[tuple[str, dict[str, int]]]:
    sums = {**tree.outside, "own_gpu_ns": tree.outside["gpu_ns"], "calls": 0, "host_ns": 0}
    return [("(in no range)" if tree.kind == RANGE else "(caller unknown)", sums)] * any(sums.values())


def _shown(tree: Tree) -> Iterator[tuple[str, dict[str, int]]]:
    """The first child that is left out stands for the rest, and has no children of its own."""
    nodes, ranks = tree.ranked()
    standing_in = set(nodes[ranks == _MOST_CHILDREN].tolist())
    walked = tree.walk(nodes[(ranks <= _MOST_CHILDREN) & ~np.isin(tree.parents[nodes], list(standing_in))])
    rest = nodes[ranks >= _MOST_CHILDREN]
    for (depth, node), label in zip(
        walked, tree.described(tree.labels[[node for _, node in walked]]), strict=True
    ):
        members = rest[tree.parents[rest] == tree.parents[node]] if node in standing_in else [node]
        words = _MORE.format(len(members)) if node in standing_in else words_for(label, tree.kind)
        yield "  " * depth + words, {name: int(column[members].sum()) for name, column in tree.sums.items()}


def tree_lines(tree: Tree, timed: bool) -> list[str]:
    rows = [["time", "gputime", "launches", "copies", "host time", "calls", tree.kind]]
    for words, sums in [*_shown(tree), *outside_of(tree)]:
        gpu = [units.percent(sums["gpu_ns"] / (tree.total_gpu_ns or 1)), units.duration(sums["gpu_ns"])]
        host = [units.duration(sums["host_ns"]), f"{sums['calls']:,}"] if sums["calls"] else ["", ""]
        rows.append(
            [
                *(gpu if timed else "--"),
                f"{sums['launches']:,}",
                f"{sums['copies']:,}",
                *host,
                printable(words),
            ]
        )
    return table(rows, left=(6,))


def tree_rows(database: duckdb.DuckDBPyConnection, tree: Tree, timed: bool) -> duckdb.DuckDBPyRelation:
    """Each scope before those inside it."""
    where = {"domain": "VARCHAR"} if tree.kind == RANGE else _ORIGIN
    figures = (*HOST, *WORK, "own_gpu_ns")
    types = {"name": "VARCHAR", **where, "depth": "INTEGER", "path": "VARCHAR[]"} | dict.fromkeys(
        figures, "BIGINT"
    )
    known = [name for name in figures if timed or not name.endswith("gpu_ns")]

    def batches() -> Iterator[dict[str, list[Any]]]:
        walked, path = tree.walk(tree.ranked()[0]), list[str]()
        for start in range(0, len(walked), _BATCH_ROWS):
            depths, nodes = map(list, zip(*walked[start : start + _BATCH_ROWS], strict=True))
            labels, paths = tree.described(tree.labels[nodes]), []
            for depth, (name, _, file, line) in zip(depths, labels, strict=True):
                paths.append(
                    path := [*path[:depth], name if tree.kind == RANGE else caller_place(name, file, line)]
                )
            texts = {name: [getattr(label, name) for label in labels] for name in ("name", *where)}
            yield {
                **texts,
                "depth": depths,
                "path": paths,
                **{name: tree.sums[name][nodes].tolist() for name in known},
            }
        for words, sums in outside_of(tree):
            yield {"name": [words], "depth": [0], "path": [[words]], **{name: [sums[name]] for name in known}}

    return table_from(database, "tree", types, batches())


def _parts(activity: Activity, causes: list[tuple[Cause, int]]) -> list[tuple[str, Cause, int]]:
    return [
        *((cause.words, cause, idle_ns) for cause, idle_ns in causes),
        ("start-up, before the first launch", Cause(), activity.startup_ns),
        ("after the last work", Cause(), activity.shutdown_ns),
    ]


def idle_lines(blamed: Blamed) -> Iterator[str]:
    for number, (_, activity, causes) in enumerate(blamed):
        *between, startup, shutdown = _parts(activity, causes)
        if rest := between[_MOST_CAUSES:]:
            between[_MOST_CAUSES:] = [(_MORE.format(len(rest)), Cause(), sum(ns for *_, ns in rest))]
        working_ns = activity.idle_ns + activity.busy_ns
        yield from [""] * (number > 0)
        yield (
            f"{f'GPU {number}' if len(blamed) > 1 else 'The GPU'} sat idle for "
            f"{units.duration(activity.idle_ns)} between launches, "
            f"{units.percent(activity.idle_ns / (working_ns or 1))} of its working time."
        )
        rows = [
            [units.percent(ns / activity.idle_ns), units.duration(ns), printable(words)]
            for words, _, ns in between
        ]
        rows += [["", units.duration(ns), words] for words, _, ns in (startup, shutdown)]
        yield from ["", *table([["share", "idle", "while the host was"], *rows], left=(2,))]


def idle_rows(database: duckdb.DuckDBPyConnection, blamed: Blamed) -> duckdb.DuckDBPyRelation:
    types = (
        {"device": "VARCHAR", "cause": "VARCHAR", "idle_ns": "BIGINT"}
        | dict.fromkeys(("call", "range", "function"), "VARCHAR")
        | _ORIGIN
    )
    rows = [
        {"device": device, "cause": words, "idle_ns": idle_ns, **vars(cause)}
        for device, activity, causes in blamed
        for words, cause, idle_ns in _parts(activity, causes)
    ]
    return table_from(database, "idle", types, [{name: [row[name] for row in rows] for name in types}])
