"""`gputime diff` as text and as rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import duckdb

from gputime import units
from gputime.analysis.comparison import SAME, UNTIMED, Change, Comparison, KernelChange
from gputime.capture.tables import table_from
from gputime.vendors.metrics import metric
from gputime.views.terminal import labelled, printable, table, wrapped

_SCREEN_ROWS = 20
_MOST_COUNTERS = 6
# Counters wander from run to run; counts of instructions do not.
_NOTABLE_CHANGE = {"metrics": 0.1, "instructions": 0.001}
_TITLES = {"warp": "warp instructions", "thread": "thread instructions"}
# Each of these says the same as another figure.
_IMPLIED = (
    "time_ns",
    "cycles",
    "instructions_least",
    "instructions_most",
    "sm_activity_least",
    "sm_activity_most",
    "thread_pred_on",
    "uniform_branches",
)


def _sides(sides: Sequence[int]) -> str:
    return "x".join(map(str, sides)).removesuffix("x1").removesuffix("x1")


_SHAPE: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("grid", "block", "threads"), _sides),
    "registers": str,
    "shared_bytes": units.size,
    "local_bytes": units.size,
    "occupancy": units.exact_percent,
}
_COLUMNS = {
    "calls": "BIGINT",
    "gpu_ns": "BIGINT",
    "each_ns": "BIGINT",
    "grid": "BIGINT[]",
    "block": "BIGINT[]",
    "registers": "INTEGER",
    "shared_bytes": "INTEGER",
    "local_bytes": "INTEGER",
    "occupancy": "DOUBLE",
    "mangled_name": "VARCHAR",
}


def _signed(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 0.995 else f"{share:+,.0%}"


def _from_to(old: Any, new: Any, show: Callable[[Any], str]) -> str:
    return " → ".join(dict.fromkeys("-" if value is None else show(value) for value in (old, new)))


def _noise(change: Change) -> str:
    return "" if change.change is None else "?" if change.noise is None else f"±{_signed(change.noise)[1:]}"


def _counters(group: str, old: dict[str, float], new: dict[str, float], whole: bool) -> list[str]:
    def size(name: str) -> float:
        return abs(new[name] - old[name]) / (max(abs(old[name]), abs(new[name])) or 1)

    changed = [
        name for name in old if name in new and name not in _IMPLIED and size(name) > _NOTABLE_CHANGE[group]
    ]
    shown = [name for name in changed if whole or _is_weighty(name, max(old[name], new[name]))]
    return [
        f"{_TITLES.get(name, name)} {_from_to(old[name], new[name], _format_of(name))}"
        for name in sorted(shown, key=size, reverse=True)[: None if whole else _MOST_COUNTERS]
    ]


def _is_weighty(name: str, value: float) -> bool:
    """An idle GPU moves some kilobytes during any launch."""
    return value >= {"fraction": 0.02, "bytes": 1 << 20}.get(metric(name).unit, 0)


def _format_of(name: str) -> Callable[[float], str]:
    known: dict[str, Callable[[float], str]] = {"fraction": units.fine_percent, "bytes": units.size}
    return known.get(
        metric(name).unit, lambda value: units.quantity(value) if value >= 1000 else f"{value:.3g}"
    )


def _details(kernel: KernelChange, whole: bool) -> list[str]:
    """What changed beside the time. For one of several variants, also what tells it apart."""
    old, new = kernel.before or kernel.after or {}, kernel.after or kernel.before or {}
    parts = [
        f"{name.removesuffix('_bytes')} {_from_to(old[name], new[name], show)}"
        for name, show in _SHAPE.items()
        if old[name] != new[name] or (kernel.variants > 1 and old[name] and name != "occupancy")
    ]
    return parts + [
        part for group in _NOTABLE_CHANGE for part in _counters(group, old[group], new[group], whole)
    ]


def _cells(kernel: KernelChange) -> list[str]:
    sides = (kernel.before, kernel.after)
    calls = [side["calls"] if side else 0 for side in sides]
    each = ["-" if not side or side["each_ns"] is None else units.duration(side["each_ns"]) for side in sides]
    return [
        "" if kernel.verdict in (SAME, UNTIMED) else kernel.verdict,
        "" if kernel.change is None else _signed(kernel.change),
        _noise(kernel),
        *each,
        _from_to(calls[0], calls[1], "{:,}".format),
        printable(kernel.name),
    ]


def _is_changed(kernel: KernelChange) -> bool:
    old, new = kernel.before, kernel.after
    if not (old and new and kernel.is_steady):
        return True
    return any(old[name] != new[name] for name in _SHAPE) or any(
        old[group] and _counters(group, old[group], new[group], False) for group in _NOTABLE_CHANGE
    )


def _totals(comparison: Comparison, width: int) -> list[str]:
    old, new, total = comparison.before, comparison.after, comparison.total
    judged = (
        [_signed(total.change or 0), f"noise {_noise(total)}", total.verdict.replace(SAME, "")]
        if total
        else []
    )
    lines = [
        *(
            (name, [f"{run.program} on {', '.join(dict.fromkeys(run.devices)) or 'no GPU'}"])
            for name, run in (("Before", old), ("After", new))
        ),
        ("Kernels", [_from_to(old.gpu_ns, new.gpu_ns, units.duration), *judged]),
        ("Launches", [_from_to(old.launches, new.launches, "{:,}".format)]),
        ("Wall", [_from_to(old.wall_ns, new.wall_ns, units.duration)]),
    ]
    return [line for label, parts in lines for line in labelled(label.ljust(10), parts, width)]


def _table(kernels: Sequence[KernelChange], width: int, whole: bool) -> Iterator[str]:
    cells = [["", "change", "noise", "before", "after", "calls", "kernel"], *map(_cells, kernels)]
    head, *body = table(cells, (0, 6), None if whole else width)
    yield head
    for kernel, line in zip(kernels, body, strict=True):
        yield from [line, *labelled("    ↳ ", _details(kernel, whole), width)]


def comparison_lines(comparison: Comparison, width: int, whole: bool) -> list[str]:
    """Every kernel that changed, and then others, up to a screenful. `whole` gives all."""
    changed, others = list[KernelChange](), list[KernelChange]()
    for kernel in comparison.kernels:
        (changed if _is_changed(kernel) else others).append(kernel)
    room = len(others) if whole else max(_SCREEN_ROWS - len(changed), 0)
    sections = [_totals(comparison, width)]
    if shown := changed + others[:room]:
        sections.append(list(_table(shown, width, whole)))
        sections[-1] += [f"and {len(others) - room:,} more that did not change"] * (len(others) > room)
        key = "Times are those of a launch." + " A noise of ? is unknown, as there was one launch." * any(
            _noise(kernel) == "?" for kernel in shown
        )
        sections.append(wrapped(key, width))
    sections.append(
        [line for note in comparison.warnings + comparison.doubts for line in wrapped(note, width, "! ")]
    )
    return [line for section in sections if section for line in ["", *section]][1:]


def _flattened(side: dict[str, Any] | None) -> dict[str, Any]:
    if not side:
        return {}
    counts = {f"instructions_{name}": value for name, value in side["instructions"].items()}
    return {**{name: side[name] for name in _COLUMNS}, **side["metrics"], **counts}


def comparison_rows(database: duckdb.DuckDBPyConnection, comparison: Comparison) -> duckdb.DuckDBPyRelation:
    kernels = comparison.kernels
    types = {"name": "VARCHAR", "verdict": "VARCHAR", "change": "DOUBLE", "noise": "DOUBLE"}
    values: dict[str, list[Any]] = {name: [getattr(kernel, name) for kernel in kernels] for name in types}
    flat = [[_flattened(side) for side in (kernel.before, kernel.after)] for kernel in kernels]
    counted = {name: "DOUBLE" for sides in flat for side in sides for name in side}
    for name, kind in (_COLUMNS | counted | _COLUMNS).items():
        for position, when in enumerate(("before", "after")):
            types[f"{name}_{when}"] = kind
            values[f"{name}_{when}"] = [sides[position].get(name) for sides in flat]
    return table_from(database, "comparison", types, [values])
