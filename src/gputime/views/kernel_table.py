"""The table of kernels and copies on the first screen."""

import math

from gputime import units
from gputime.analysis.names import copy_name
from gputime.analysis.results import Copies, Kernel, Summary
from gputime.views.hotspot_table import stall_words
from gputime.views.overview import dram_share, sm_parts
from gputime.views.terminal import aligned, fitted, labelled, printable, wrapped

_SCREEN_ROWS = 10
_ADVISED_ROWS = 3
# Above this, occupancy is seldom what holds a kernel back.
_LOW_OCCUPANCY = 0.5
_HEAD = ["time", "gputime", "calls", "each", "cputime", "regs", "occupancy", "kernel"]
_LIMITERS = {"registers": "regs", "shared memory": "shared", "block limit": "blocks", "block size": "size"}


def rows_shown(count: int, whole: bool) -> int:
    """A last row is shown in place of the line that would sum it up."""
    return count if whole or count <= _SCREEN_ROWS + 1 else _SCREEN_ROWS


def _cells(work: Kernel | Copies, total_ns: int) -> list[str]:
    gpu_ns = work.gpu_ns or 0
    cells = [
        units.percent(gpu_ns / total_ns),
        units.duration(gpu_ns),
        f"{work.calls:,}",
        units.duration(gpu_ns / work.calls),
        "-" if work.cpu_ns is None else units.duration(work.cpu_ns),
    ]
    if isinstance(work, Copies):
        name = copy_name(work.direction)
        moves = work.bytes_per_s and name not in ("map", "unmap")
        return [*cells, "", units.bandwidth(work.bytes_per_s or 0) if moves else "", printable(name)]
    occupancy = "-" if work.occupancy is None else units.exact_percent(work.occupancy)
    limiter = _LIMITERS.get(work.occupancy_limiter or "", work.occupancy_limiter or "")
    return [
        *cells,
        "-" if work.registers is None else str(work.registers),
        f"{occupancy} {limiter}",
        printable(work.name),
    ]


def _worth_advice(kernel: Kernel, summary: Summary) -> bool:
    """Room for more blocks is no use to a kernel that has no second block for any SM."""
    shape = kernel.shapes[0]
    sm_count = next(device.sm_count or 0 for device in summary.devices if device.key == shape.device)
    return (kernel.occupancy or 0) <= _LOW_OCCUPANCY and math.prod(shape.grid or []) > sm_count


def _ranked(summary: Summary) -> list[Kernel | Copies]:
    works: list[Kernel | Copies] = [*summary.kernels, *summary.copies]
    return sorted(works, key=lambda work: -(work.gpu_ns or 0))


def table_cells(summary: Summary, most: int | None = None) -> list[list[str]]:
    """The head, and the rows."""
    return [_HEAD, *(_cells(work, summary.totals.gpu_ns or 1) for work in _ranked(summary)[:most])]


def table_lines(summary: Summary, width: int, whole: bool) -> list[str]:
    """`whole` gives every row, name and piece of advice, however long."""
    if not (works := _ranked(summary)):
        return []
    shown = works[: rows_shown(len(works), whole)]
    total_ns = summary.totals.gpu_ns or 1
    rows, widths, gap = fitted(table_cells(summary, len(shown)), None if whole else width)
    head, *body = aligned(rows, widths, left=(6, 7), gap=gap)
    low = [
        work
        for work in shown
        if isinstance(work, Kernel) and work.occupancy_advice and (whole or _worth_advice(work, summary))
    ]
    advice = {id(kernel): kernel.occupancy_advice or "" for kernel in (low if whole else low[:_ADVISED_ROWS])}
    lines = [head]
    for work, line in zip(shown, body, strict=True):
        lines += [line, *wrapped(advice.get(id(work), ""), width, "    ↳ ")]
        if whole and isinstance(work, Kernel) and work.stalls:
            lines += wrapped(
                f"{units.count(work.samples or 0, 'sample')}: {stall_words(work.stalls)}", width, "    ↳ "
            )
        if whole and isinstance(work, Kernel) and work.sampled:
            parts = [
                f"{units.count(work.sampled.samples, 'sample')} inside it:",
                *sm_parts(work.sampled, "SMs "),
            ]
            lines += labelled("    ↳ ", [*parts, dram_share(work.sampled, "DRAM ")], width)
    if rest := works[len(shown) :]:
        rest_ns = sum(work.gpu_ns or 0 for work in rest)
        last = [
            units.percent(rest_ns / total_ns),
            units.duration(rest_ns),
            f"in {len(rest):,} more: gputime report --by kernel",
        ]
        lines += aligned([last], [*widths[:2], 1], left=(2,), gap=gap)
    return lines
