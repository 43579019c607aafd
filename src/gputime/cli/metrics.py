"""`gputime metrics`."""

import os
import re
from collections.abc import Iterable, Iterator

from gputime.cli.output import destination, width_of
from gputime.errors import GputimeError, compiled
from gputime.record.environment import counts_on_amd
from gputime.vendors.amd import metrics as amd
from gputime.vendors.amd.chips import FAMILIES, chip_of
from gputime.vendors.amd.driver import main_arch
from gputime.vendors.amd.plan import is_amds
from gputime.vendors.nvidia import nvml, perfworks, plan
from gputime.vendors.nvidia.formulas import TIME
from gputime.vendors.nvidia.metrics import DEFAULT, NAMED, OWN, SETS
from gputime.views.terminal import wrapped

_INDENT = "    "
_RAW_COUNTERS = "--metrics also takes the raw counters of rocprofv3 --list-avail, such as SQ_WAVES."
_SUFFIXES = (
    "A PerfWorks counter takes .sum, .avg, .min or .max, and after that perhaps .per_second or "
    ".pct_of_peak_sustained_elapsed. A ratio takes .ratio or .pct."
)


def _chip(asked: str | None) -> str:
    chip = asked.strip().upper() if asked else next(iter(nvml.chips()), None)
    if chip is None or not perfworks.passes(chip, [TIME]):
        known = [*plan.countable_chips(), *FAMILIES]
        cause = f"'{asked}' is not a chip" if asked else "No GPU here is known to gputime"
        raise GputimeError(f"{cause}. Give --chip one of {', '.join(known)}. An H100 or H200 is GH100.")
    return chip


def _entries(chip: str, search: bool) -> list[tuple[str, str]]:
    """Headings and explanations. PerfWorks's thousands of names are listed only for a pattern."""
    entries = [
        (f"{name} (a set)", ", ".join(member for member in members if plan.counters_for(member, chip)))
        for name, members in SETS.items()
    ]
    for name, metric in NAMED.items():
        if plan.counters_for(name, chip):
            notes = [
                metric.unit,
                *(["default set"] if name in DEFAULT else [] if name in OWN else ["nvprof"]),
            ]
            formula = f" = {metric.formula}" if search else ""
            entries.append((f"{name} ({', '.join(notes)})", f"{metric.meaning}{formula}"))
    if not search:
        return entries
    for name, base in perfworks.base_metrics(chip, described=True).items():
        entries.append((f"{name} ({', '.join(filter(None, [base.unit, base.kind]))})", base.meaning))
    return entries


def _amd_entries(arch: str | None) -> Iterator[tuple[str, str]]:
    """Without an architecture, only what each means."""
    for name, members in amd.SETS.items():
        yield (
            f"{name} (a set)",
            ", ".join(member for member in members if not arch or amd.defined(member, arch)),
        )
    for name in [*amd.NAMES, *amd.ALIASES]:
        if arch and (found := amd.defined(name, arch)):
            whose = "" if found[1] else ", gputime's formula: AMD has none for this chip"
            yield f"{name} ({found[0].unit}{whose})", f"{found[0].meaning} = {found[0].formula}"
        elif not arch and (known := amd.described(name)):
            yield f"{name} ({known.unit}, AMD)", known.meaning
    yield from ((f"{name} (no longer exists)", reason) for name, reason in amd.RETIRED.items())


def _found(entries: Iterable[tuple[str, str]], search: re.Pattern[str] | None) -> list[tuple[str, str]]:
    return [
        one
        for one in entries
        if not search or search.search(one[0].partition(" ")[0]) or search.search(one[1])
    ]


def _listed(search: re.Pattern[str] | None, asked: str | None) -> tuple[str, list[tuple[str, str]], str]:
    """The chip, its entries, and the closing words."""
    arch = asked.strip().lower() if asked else main_arch() if counts_on_amd(os.environ) else None
    if arch and chip_of(arch):
        return arch, _found(_amd_entries(arch), search), _RAW_COUNTERS
    if not asked and search and is_amds(search.pattern):
        return (
            "AMD's GPUs",
            _found(_amd_entries(None), search),
            "For the formulas, add a chip, as in --chip gfx942.",
        )
    chip = _chip(asked)
    closing = (
        f"{chip} also has {len(perfworks.base_metrics(chip)):,} PerfWorks metrics: gputime metrics PATTERN"
    )
    return chip, _found(_entries(chip, bool(search)), search), _SUFFIXES if search else closing


def show_metrics(pattern: str | None, asked_chip: str | None) -> None:
    search = None if pattern is None else compiled("PATTERN", pattern, re.IGNORECASE)
    try:
        chip, entries, closing = _listed(search, asked_chip)
    except perfworks.CuptiError as error:
        raise GputimeError(f"The metrics cannot be listed: {error}. Run gputime doctor.") from error
    if not entries:
        raise GputimeError(f"No metric of {chip} matches '{pattern}'. Try a shorter pattern, such as write.")
    with destination(None) as out:
        lines = [line for head, text in entries for line in (head, *wrapped(text, width_of(out), _INDENT))]
        out.write("\n".join([*lines, "", *wrapped(closing, width_of(out))]) + "\n")
