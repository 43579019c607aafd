"""The one-screen report."""

from gputime import units
from gputime.analysis.results import Summary
from gputime.views.counter_table import counter_lines, unmeasured_lines
from gputime.views.hotspot_table import hotspot_lines
from gputime.views.instruction_table import instruction_lines
from gputime.views.kernel_table import table_lines
from gputime.views.overview import overview
from gputime.views.terminal import labelled, wrapped

_LABEL = 10
_NO_WORK = "No GPU work: gputime saw no kernel and no copy."
_NO_DEVICE = (
    " If you expected some, `gputime doctor` checks this machine. gputime cannot see past sudo, ssh, "
    "docker or another profiler: put it after them."
)


def headline(summary: Summary) -> list[str]:
    names = [device.name for device in summary.devices]
    where = ", ".join(
        name if names.count(name) == 1 else f"{names.count(name)} x {name}" for name in dict.fromkeys(names)
    )
    about = "about " if summary.provenance["wall_ns"] == "estimated" else ""
    exited = "" if summary.exit_code is None else f"exit {summary.exit_code}"
    ending = f"killed by {summary.signal}" if summary.signal else exited or "runs on" * summary.ran_on
    wall = f"{about}{units.duration(summary.totals.wall_ns)} wall"
    if stretch := summary.totals.stretch_ns:
        wall = f"from {stretch[0] / 1e9:.10g} to {stretch[1] / 1e9:.10g} s of {wall}"
    elif summary.totals.recorded_ns is not None:
        wall = f"{units.duration(summary.totals.recorded_ns)} recorded of {wall}"
    return [
        summary.program + (f" on {where}" if where else ""),
        wall,
        ending,
        "" if summary.complete else "INCOMPLETE",
    ]


def no_work(summary: Summary) -> str:
    if summary.kernels or summary.copies or not summary.complete:
        return ""
    return _NO_WORK if summary.devices else _NO_WORK + _NO_DEVICE


def depth_sections(summary: Summary, width: int, whole: bool) -> list[list[str]]:
    return [
        lines(summary, width, whole)
        for lines in (counter_lines, instruction_lines, hotspot_lines, unmeasured_lines)
    ]


def screen(summary: Summary, width: int = 80, whole: bool = False) -> str:
    sections = [labelled("gputime: ", headline(summary), width)]
    if summary.devices:
        sections.append(
            [
                line
                for label, parts in overview(summary)
                for line in labelled(label.ljust(_LABEL), parts, width)
            ]
        )
    if summary.keeps_timing:
        sections.append(table_lines(summary, width, whole))
    sections += depth_sections(summary, width, whole)
    sections.append(wrapped(no_work(summary), width))
    sections.append([line for finding in summary.findings for line in wrapped(finding.message, width, "* ")])
    sections.append([line for warning in summary.warnings for line in wrapped(warning, width, "! ")])
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"
