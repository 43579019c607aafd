"""The table of kernels under `--instructions`, and those by opcode and by SM."""

from collections.abc import Mapping

import duckdb

from gputime import units
from gputime.analysis.results import Kernel, Summary
from gputime.views.kernel_table import rows_shown
from gputime.views.terminal import bar, labelled, printable, table, wrapped

_HEAD = ["measured", "warp", "thread", "lanes", "diverge", "global", "shared", "kernel"]
_KEY = "warp and thread are instructions a launch. global and shared are transactions against those needed."
_HISTOGRAMS = (
    "The histograms are of each instruction's mean, weighted by its executions: CUPTI gives no single ones."
)
_OPCODES = """
    SELECT opcode, class, {sums} FROM by_opcode GROUP BY ALL
    HAVING {first} > 0 ORDER BY {first} DESC, opcode
"""


def _cells(kernel: Kernel, counts: Mapping[str, int | None]) -> list[str]:
    def ratio(name: str, base: str, form: str) -> str:
        value, whole = counts[name], counts[base]
        return form.format(value / whole) if value is not None and whole else "-"

    launches = counts["launches"] or 1
    return [
        f"{launches:,} of {counts['calls']:,}",
        *(
            "-" if (value := counts[name]) is None else units.quantity(value / launches)
            for name in ("warp", "thread")
        ),
        ratio("thread", "warp", "{:.1f}"),
        units.percent((counts["divergent_branches"] or 0) / counts["branches"])
        if counts["branches"]
        else "-",
        ratio("global_sectors", "global_sectors_ideal", "{:.1f}x"),
        ratio("shared_wavefronts", "shared_wavefronts_ideal", "{:.1f}x"),
        printable(kernel.name),
    ]


def _details(kernel: Kernel, width: int) -> list[str]:
    lines = [
        line
        for finding in kernel.findings
        for line in wrapped(finding.message.removeprefix(f"{kernel.name}: "), width, "    ↳ ")
    ]
    for title, histogram in (kernel.histograms or {}).items():
        total = sum(histogram.values())
        parts = [f"{mean}: {units.percent(count / total)}" for mean, count in histogram.items()]
        lines += labelled(f"      {title.replace('_', ' '):<31}", parts, width)
    return lines


def instruction_lines(summary: Summary, width: int, whole: bool) -> list[str]:
    counted = [(kernel, kernel.instructions) for kernel in summary.kernels if kernel.instructions]
    if not counted:
        return []
    launches = sum(counts["launches"] or 0 for _, counts in counted)
    calls = sum((kernel.instructions or {}).get("calls") or kernel.calls for kernel in summary.kernels)
    lead = f"Instructions, counted in {launches:,} of {units.count(calls, 'launch', 'launches')}."
    if (warp := summary.totals.warp_instructions) is not None:
        exact = summary.provenance["warp_instructions"] == "measured"
        figure = (
            f"{warp:,} warp instructions"
            if exact
            else f"an estimated {units.quantity(warp)} warp instructions"
        )
        lead += f" The program executed {figure}{'' if exact else ': --launches all counts them'}."
    shown = counted[: rows_shown(len(counted), whole)]
    head, *body = table(
        [_HEAD, *(_cells(*row) for row in shown)], (len(_HEAD) - 1,), None if whole else width
    )
    lines = [*wrapped(f"{lead} {_KEY}", width), *wrapped(_HISTOGRAMS * whole, width), "", head]
    for (kernel, _), line in zip(shown, body, strict=True):
        lines += [line, *(_details(kernel, width) if whole else [])]
    if len(shown) < len(counted):
        lines.append(f"and {len(counted) - len(shown):,} more: gputime report --by kernel")
    return lines


def opcode_lines(
    database: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, exact: bool
) -> list[str]:
    """Summed over the kernels."""
    titles = {
        "warp_all_launches": "warp" if exact else "estimate for all",
        "time_ns": "about",
        "warp": "warp",
        "thread": "thread",
        "samples": "samples",
    }
    shown = [name for name in titles if name in rows.columns and not (exact and name == "warp")]
    query = _OPCODES.format(
        sums=", ".join(f"coalesce(sum({name}), 0)" for name in shown), first=f"sum({shown[0]})"
    )
    database.register("by_opcode", rows)
    found = database.execute(query).fetchall()
    total = sum(row[2] for row in found)
    cells = [
        [
            *(opcode, kind, bar(values[0] / total, 4), units.percent(values[0] / total)),
            *(
                units.duration(value) if name == "time_ns" else f"{value:,}"
                for name, value in zip(shown, values, strict=True)
            ),
        ]
        for opcode, kind, *values in found
    ]
    return table([["opcode", "class", "", "share", *(titles[name] for name in shown)], *cells], left=(0, 1))


def sm_lines(rows: duckdb.DuckDBPyRelation, width: int) -> list[str]:
    cells = [
        [
            str(sms),
            *("-" if value is None else units.fine_percent(value) for value in values[:3]),
            *("-" if value is None else units.quantity(value) for value in values[3:]),
            "-" if imbalance is None else f"{imbalance:.3g}x",
            printable(kernel),
        ]
        for kernel, sms, _, *values, imbalance in rows.fetchall()
    ]
    lead = (
        "The least, the mean and the most of an SM in a launch: its share of the cycles with work, then "
        "its warp instructions. The imbalance is the most activity over the mean."
    )
    head = ["SMs", "least", "active", "most", "least", "instr", "most", "imbalance", "kernel"]
    return [*wrapped(lead, width), "", *table([head, *cells], left=(len(head) - 1,), width=width)]
