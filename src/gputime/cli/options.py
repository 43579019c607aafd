"""Turns the options of `gputime run` into what a recorder needs, wherever they come from."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputime.capture.schema import COUNTERS, DEPTHS, HOTSPOTS
from gputime.cli import run_command
from gputime.cli.output import complain
from gputime.errors import GputimeError, compiled
from gputime.record.depth import FEW_LAUNCHES, Depth
from gputime.record.environment import LOG_SWITCHES, counts_on_amd
from gputime.record.recorder import Options
from gputime.vendors.amd.driver import main_arch

if TYPE_CHECKING:
    from gputime.log.request import LogRequest

_MOST_SECONDS = 10**9


@dataclass
class Asked:
    options: Options = field(default_factory=Options)
    depths: list[Depth] = field(default_factory=list)
    quiet: bool = False

    def each_run(self) -> list[Options]:
        names = [depth.name for depth in self.depths] if len(self.depths) > 1 else []
        runs = [dataclasses.replace(self.options, depth=depth, depths=names) for depth in self.depths]
        return runs or [self.options]

    def add_log(self, environment: Mapping[str, str]) -> None:
        """The one that CUDA_PROFILE asks for, if any, with its counters."""
        if not any(map(environment.get, LOG_SWITCHES)):
            return
        from gputime.log.request import log_asked

        if log := log_asked(environment, complain):
            self.take_log(log)

    def take_log(self, log: "LogRequest") -> None:
        self.options.log = log
        self.options.start_paused |= log.starts_paused
        if log.counters and not self.depths:
            self.depths = [Depth(COUNTERS, launches=None)]
        if log.counters and not any(depth.name == COUNTERS for depth in self.depths):
            complain(f"The log gets no counters under --{self.depths[0].name}. Leave that out.")
        for depth in self.depths:
            depth.metrics = list(dict.fromkeys(depth.metrics + log.counters * (depth.name == COUNTERS)))


def _metrics_asked(typed: Sequence[str]) -> list[str]:
    from gputime.record.measuring import known_metrics
    from gputime.vendors.amd import plan

    if not (words := " ".join(typed).replace(",", " ").split()):
        raise GputimeError("--metrics is empty. To list the names: gputime metrics")
    if counts_on_amd(os.environ):
        return plan.resolved(words, main_arch() or "")
    for word in filter(plan.is_amds, words):
        plan.refuse_retired(word)
        raise GputimeError(f"{word} is a counter of AMD GPUs, and none is in use here. See gputime metrics.")
    return known_metrics([name if "__" in name else name.lower() for name in words])


def _depths_asked(
    flags: Mapping[str, bool],
    metrics: Sequence[str],
    kernel: str | None,
    in_range: str | None,
    skip: int | None,
    launches: str | None,
) -> list[Depth]:
    names = [name for name in DEPTHS if flags.get(name) or (name == COUNTERS and metrics)]
    choices = {"--kernel": kernel, "--range": in_range, "--skip": skip, "--launches": launches}
    if not names and (given := [option for option, value in choices.items() if value is not None]):
        raise GputimeError(
            f"{given[0]} chooses launches to measure, and nothing is measured. Add --counters, "
            "--instructions or --hotspots; to narrow a report, use gputime report --kernel."
        )
    count = (launches or "").strip().lower()
    if launches is not None and count != "all" and not (count.isdecimal() and len(count) < 20 and int(count)):
        raise GputimeError(f"--launches is '{launches}'. Give it a number from 1, or all.")
    pattern = None if kernel is None else compiled("--kernel", kernel)

    def depth(name: str) -> Depth:
        few = None if count == "all" or (name == HOTSPOTS and not count) else int(count or FEW_LAUNCHES)
        asked = _metrics_asked(metrics) if metrics and name == COUNTERS else []
        return Depth(name, asked, pattern, in_range, skip, few)

    return [depth(name) for name in names]


def _nanoseconds(option: str, seconds: float | None, least: float) -> int | None:
    if seconds is not None and not least <= seconds <= _MOST_SECONDS:
        raise GputimeError(f"{option} is {seconds:g}. Give it seconds, from {least:g} to {_MOST_SECONDS:,}.")
    return None if seconds is None else round(seconds * 1e9)


def asked_by(
    output: Path | None,
    force: bool,
    quiet: bool,
    no_sampling: bool,
    callers: bool,
    start_paused: bool,
    delay: float | None,
    duration: float | None,
    **choices: Any,
) -> Asked:
    options = Options(output, force, not no_sampling, callers=callers, start_paused=start_paused)
    options.delay_ns, options.duration_ns = (
        _nanoseconds("--delay", delay, 0) or 0,
        _nanoseconds("--duration", duration, 0.001),
    )
    flags = {name: choices.pop(name) for name in DEPTHS[1:]}
    return Asked(options, _depths_asked(flags, **choices), quiet)


def asked_in(words: Sequence[str]) -> Asked:
    try:
        choices = run_command.make_context("gputime", [*words, "--", "program"], help_option_names=[]).params
    except click.UsageError as error:
        raise GputimeError(error.format_message()) from error
    del choices["command"]
    return asked_by(**choices)
