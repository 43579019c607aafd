"""The part of the page that needs no script."""

from collections.abc import Iterable, Iterator
from html import escape

from gputime import units
from gputime.analysis.results import Summary
from gputime.views.overview import overview, without_bars
from gputime.views.screen import headline, no_work
from gputime.views.terminal import printable


def _tag(name: str, text: str, kind: str = "") -> str:
    return f"<{name}{f' class={kind}' * bool(kind)}>{escape(printable(text))}</{name}>"


def header(summary: Summary) -> str:
    title, *facts = filter(None, headline(summary))
    return _tag("h1", title) + "".join(
        _tag("span", fact, "alarm" if fact == "INCOMPLETE" else "fact") for fact in facts
    )


def _figures(summary: Summary) -> Iterator[tuple[str, str]]:
    totals, devices = summary.totals, summary.timed_devices
    if summary.keeps_timing and devices:
        busy = sum(device.busy_share for device in devices) / len(devices)
        yield "GPU busy" + ", mean" * (len(devices) > 1), units.percent(busy)
        yield "Kernels and copies", units.duration(totals.gpu_ns or 0)
    yield "Launches", f"{totals.launches:,}"
    if totals.sm_activity is not None:
        yield "SM activity in kernels", units.percent(totals.sm_activity)
    if totals.dram_read_bytes is not None and totals.dram_write_bytes is not None:
        yield "DRAM traffic", units.size(totals.dram_read_bytes + totals.dram_write_bytes)
    if totals.peak_device_bytes is not None:
        yield (
            "Memory growth" if summary.memory.is_growth else "Peak memory",
            units.size(totals.peak_device_bytes),
        )


def _terms(kind: str, pairs: Iterable[tuple[str, str]]) -> str:
    items = (f"<div>{_tag('dt', term)}{_tag('dd', text)}</div>" for term, text in pairs if text)
    return f"<dl class={kind}>{''.join(items)}</dl>"


def overview_section(summary: Summary) -> str:
    notes = [_tag("li", finding.message, "finding") for finding in summary.findings]
    notes += [_tag("li", warning, "warning") for warning in [no_work(summary), *summary.warnings] if warning]
    lines = [
        (label, " · ".join(map(without_bars, filter(None, parts)))) for label, parts in overview(summary)
    ]
    return (
        _terms("tiles", _figures(summary))
        + f"<div class=columns>{_terms('lines', lines if summary.devices else ())}"
        + f"<ul class=notes>{''.join(notes)}</ul></div>"
    )
