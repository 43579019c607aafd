"""`gputime inspect` as text."""

import heapq
import itertools
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from gputime import units
from gputime.analysis.inspected import Inspected
from gputime.analysis.inspection import Inspection
from gputime.views.source_view import source_lines
from gputime.views.terminal import labelled, printable, table, wrapped

_MOST_ROWS = 20
_LABEL = 11
_HEAD = ["instr", "pad", "regs", "shared", "const", "local", "occupancy", "kernel"]
_AMD_HEAD = ["instr", "pad", "VGPRs", "SGPRs", "LDS", "scratch", "waves a SIMD", "kernel"]


def _counts(label: str, counts: Mapping[str, int] | None, width: int) -> list[str]:
    return labelled(
        label.ljust(_LABEL), [f"{name} {count:,}" for name, count in (counts or {}).items()], width
    )


def _cells(one: Inspected) -> list[str]:
    counts = [one.instructions, one.padding, one.registers]
    sizes = [one.shared_bytes, one.constant_bytes, one.local_bytes]
    threads, best = max((one.occupancy or {0: 0}).items(), key=lambda item: item[1])
    occupancy = f"{units.exact_percent(best)} at {threads}" if best else "-"
    if one.arch.startswith("gfx"):
        counts, sizes = [*counts, one.scalar_registers], sizes[::2]
        occupancy = f"{one.waves_per_simd or '-'} {one.occupancy_limiter or ''}".strip()
    return [
        *("-" if value is None else f"{value:,}" for value in counts),
        *("-" if size is None else units.size(size) for size in sizes),
        occupancy,
        printable(one.name) + " (device function)" * (not one.is_kernel),
    ]


def _architecture(arch: str, functions: Iterable[Inspected], width: int, whole: bool) -> Iterator[str]:
    opcodes, classes, totals = Counter[str](), Counter[str](), Counter[str]()

    def tallied() -> Iterator[Inspected]:
        for one in functions:
            opcodes.update(one.opcodes)
            classes.update(one.classes)
            totals.update(
                functions=1,
                kernels=one.is_kernel,
                instructions=one.instructions or 0,
                padding=one.padding or 0,
            )
            yield one

    shown = heapq.nlargest(_MOST_ROWS, tallied(), key=lambda one: one.instructions or 0)
    is_ptx, others = arch.startswith("compute"), totals["functions"] - totals["kernels"]
    is_amds = arch.startswith("gfx")
    parts = [
        units.count(totals["kernels"], "kernel"),
        units.count(others, "device function") if others else "",
        units.count(totals["instructions"], "instruction") if totals["instructions"] else "",
        f"and {totals['padding']:,} of padding" if totals["padding"] else "",
    ]
    yield from labelled(f"{arch}{' PTX' if is_ptx else ' SASS' * (not is_amds)}: ", parts, width)
    rows = [_AMD_HEAD if is_amds else _HEAD, *map(_cells, shown)]
    rows = [[row[0], row[-1]] for row in rows] if is_ptx else rows
    yield from ["", *table(rows, (len(rows[0]) - 1,), None if whole else width)]
    if len(shown) < totals["functions"]:
        yield f"and {totals['functions'] - len(shown):,} smaller ones: --format csv has all"
    yield from [
        "",
        *_counts("Classes", dict(classes.most_common()), width),
        *_counts("Opcodes", dict(opcodes.most_common()), width),
    ]


def _listings(inspection: Inspection, width: int) -> Iterator[str]:
    for one, listing, ptx in inspection.results():
        yield from ["", *wrapped(f"{one.full_name}, {one.arch}", width)]
        occupancy = [
            f"{threads}: {units.exact_percent(share)}" for threads, share in (one.occupancy or {}).items()
        ]
        yield from labelled("Occupancy".ljust(_LABEL), occupancy, width)
        yield from [*_counts("Classes", one.classes, width), *_counts("Opcodes", one.opcodes, width), ""]
        if listing and listing.texts:
            yield from source_lines(listing, "line", None, width)
        yield from (
            printable(line)
            for line in textwrap.dedent((ptx or "").expandtabs(4)).splitlines()
            if line.strip()
        )


def inspection_lines(inspection: Inspection, width: int) -> Iterator[str]:
    by_arch = itertools.groupby((one for one, _, _ in inspection.results()), key=lambda one: one.arch)
    for number, (arch, functions) in enumerate(by_arch):
        yield from [""] * (number > 0)
        yield from _architecture(arch, functions, width, whole=bool(inspection.pattern))
    if inspection.pattern:
        yield from _listings(inspection, width)
