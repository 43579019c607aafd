"""The lines that take most time, under `--hotspots`."""

import itertools
from collections.abc import Mapping

from gputime import units
from gputime.analysis.names import place_of
from gputime.analysis.results import Summary
from gputime.vendors.nvidia.tallies import in_words
from gputime.views.terminal import printable, shortened, table, wrapped

_SCREEN_ROWS = 5
_NOTABLE_SHARE = 0.2


def stall_words(stalls: Mapping[str, int]) -> str:
    """The commonest reason, and the next if it is common too."""
    total = sum(stalls.values())
    named = [
        f"{units.percent(count / total)} {in_words(reason)}"
        for rank, (reason, count) in enumerate(itertools.islice(stalls.items(), 2))
        if rank == 0 or count >= _NOTABLE_SHARE * total
    ]
    return ", ".join(named)


def hotspot_lines(summary: Summary, width: int, whole: bool) -> list[str]:
    if not summary.hotspots:
        return []
    samples = sum(kernel.samples or 0 for kernel in summary.kernels)
    shown = summary.hotspots[: None if whole else _SCREEN_ROWS]
    cells = [
        [
            units.percent(spot.gpu_ns / max(summary.totals.gpu_ns or 0, 1)),
            units.duration(spot.gpu_ns),
            f"{spot.samples:,}",
            printable(shortened(place_of(spot.file, spot.line, spot.address), 32)),
            printable(spot.kernel),
        ]
        for spot in shown
    ]
    head, *body = table(
        [["time", "about", "samples", "place", "kernel"], *cells], (3, 4), None if whole else width
    )
    lines = [
        *wrapped(f"Hotspots: each kernel's time, shared out by its samples ({samples:,} in all).", width),
        "",
        head,
    ]
    for spot, line in zip(shown, body, strict=True):
        source = [f"      {shortened(printable(spot.source.strip()), width - 6)}"] if spot.source else []
        lines += [line, *source, *wrapped(stall_words(spot.stalls), width, "    ↳ ")]
    return lines
