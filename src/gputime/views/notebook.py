"""A summary in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape

from gputime import units
from gputime.analysis.results import Summary
from gputime.views.kernel_table import table_cells
from gputime.views.overview import overview
from gputime.views.screen import depth_sections, headline

_MOST_ROWS = 25
_WIDTH = 110


def _table(head: Sequence[str], rows: Iterable[Sequence[str]], left: Iterable[int]) -> str:
    sides = dict.fromkeys(left, "left")

    def row(cells: Sequence[str], tag: str) -> str:
        aligned = (
            f'<{tag} style="text-align:{sides.get(column, "right")}">{escape(cell)}</{tag}>'
            for column, cell in enumerate(cells)
        )
        return f"<tr>{''.join(aligned)}</tr>" * bool(cells)

    body = "".join(row(cells, "td") for cells in rows)
    return f"<table><thead>{row(head, 'th')}</thead><tbody>{body}</tbody></table>"


def summary_html(summary: Summary) -> str:
    parts = [f"<p><b>{escape(' · '.join(filter(None, headline(summary))))}</b></p>"]
    if summary.devices:
        lines = [
            (label, " · ".join(filter(None, figures))) for label, figures in overview(summary) if any(figures)
        ]
        parts.append(_table([], lines, (0, 1)))
    head, *rows = table_cells(summary)
    if rows and summary.keeps_timing:
        parts.append(_table(head, rows[:_MOST_ROWS], (6, 7)))
        parts += [f"<p>and {len(rows) - _MOST_ROWS:,} more in <code>kernels</code></p>"] * (
            len(rows) > _MOST_ROWS
        )
    if summary.ranges and summary.keeps_timing:
        ranges = [
            [
                units.duration(one.gpu_ns or 0),
                f"{one.launches:,}",
                units.duration(one.host_ns),
                f"{one.calls:,}",
                one.name,
            ]
            for one in summary.ranges[:_MOST_ROWS]
        ]
        parts.append(_table(["gputime", "launches", "host time", "calls", "range"], ranges, (4,)))
    parts += [
        "<pre>" + escape("\n".join(lines)) + "</pre>"
        for lines in depth_sections(summary, _WIDTH, False)
        if lines
    ]
    notes = (
        [finding.message for finding in summary.findings] + summary.warnings + ["No GPU work."] * (not rows)
    )
    parts += [f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in notes)}</ul>"] * bool(notes)
    # These classes keep MathJax from reading a name with $ in it as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
