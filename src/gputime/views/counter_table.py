"""The table of kernels under `--counters`."""

from collections import defaultdict
from collections.abc import Callable

from gputime import units
from gputime.analysis.results import Kernel, Summary
from gputime.vendors.metrics import metric
from gputime.vendors.nvidia.metrics import OPERATIONS
from gputime.views.kernel_table import rows_shown
from gputime.views.terminal import labelled, printable, table, wrapped

_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "alone": ("time_ns", units.duration),
    "cycles": ("cycles", units.quantity),
    "SMs": ("sm_activity", units.fine_percent),
    "occup": ("achieved_occupancy", units.fine_percent),
    "IPC": ("ipc", "{:.2f}".format),
    "DRAM": ("dram_use", units.percent),
}
_MOST_NAMED = 5


def _cells(kernel: Kernel, titles: list[str]) -> list[str]:
    figures = [
        show(kernel.metrics[name]) if name in kernel.metrics else "-"
        for name, show in map(_COLUMNS.__getitem__, titles)
    ]
    return [f"{kernel.measured_launches:,} of {kernel.calls:,}", *figures, printable(kernel.name)]


def _value(name: str, value: float) -> str:
    unit = metric(name).unit
    number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{name} {number}" + {"%": "%", "of 10": " of 10", "bytes/s": " B/s", "KiB": " KiB"}.get(unit, "")


def _is_wanted(name: str, value: float, summary: Summary) -> bool:
    """The set `roofline` counts each kind of arithmetic, and a kernel has few."""
    is_of_the_set = "flops" in summary.metrics and any(name in pair for pair in OPERATIONS.values())
    return name in summary.metrics and bool(value or not is_of_the_set)


def unmeasured_lines(summary: Summary, width: int, whole: bool) -> list[str]:
    by_reason = defaultdict(list)
    for kernel in summary.kernels:
        if kernel.unmeasured:
            by_reason[kernel.unmeasured].append(kernel.name)
    lines = []
    for reason, names in by_reason.items():
        lines += wrapped(
            f"Not measured: {units.some(names, len(names) if whole else _MOST_NAMED)}. {reason}", width, "! "
        )
    return lines


def counter_lines(summary: Summary, width: int, whole: bool) -> list[str]:
    """`whole` gives every kernel and every metric."""
    measured = [kernel for kernel in summary.kernels if kernel.metrics]
    if not measured:
        return []
    launches, calls = (
        sum(kernel.measured_launches for kernel in measured),
        sum(kernel.calls for kernel in summary.kernels),
    )
    how = (
        f", each run in {summary.passes} passes"
        if summary.passes > 1
        else ", each run once" * (not summary.imported)
    )
    lead = f"Means a launch, from {launches:,} of {units.count(calls, 'launch', 'launches')}{how}."
    shown = measured[: rows_shown(len(measured), whole)]
    titles = [title for title, (name, _) in _COLUMNS.items() if any(name in one.metrics for one in shown)]
    head, *body = table(
        [["measured", *titles, "kernel"], *(_cells(kernel, titles) for kernel in shown)],
        (len(titles) + 1,),
        None if whole else width,
    )
    lines = [*wrapped(lead, width), "", head]
    for kernel, line in zip(shown, body, strict=True):
        lines += [line, *wrapped(kernel.verdict.message if kernel.verdict else "", width, "    ↳ ")]
        listed = [
            _value(name, value)
            for name, value in kernel.metrics.items()
            if whole or _is_wanted(name, value, summary)
        ]
        lines += labelled("      ", listed, width)
    if len(shown) < len(measured):
        lines.append(f"and {len(measured) - len(shown):,} more: gputime report --by kernel")
    return lines
