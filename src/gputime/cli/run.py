"""`gputime PROGRAM` and `gputime demo`."""

import contextlib
import dataclasses
import importlib
import os
import resource
import shlex
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

from gputime.capture.schema import COUNTERS, DEPTHS, HOTSPOTS
from gputime.cli.output import complain, width_of
from gputime.errors import GputimeError, compiled
from gputime.record.depth import FEW_LAUNCHES, Depth, input_position
from gputime.record.recorder import Options, Run, recorded
from gputime.record.threads import start_thread
from gputime.views.terminal import labelled

if TYPE_CHECKING:
    from gputime.capture.store import Store


def starting_environment() -> dict[str, str]:
    """As it was before Python and gputime added to it: under the C locale, Python sets LC_CTYPE."""
    entries = [
        os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    ]
    return {name: value for name, _, value in entries if name}


def _metrics_asked(typed: Sequence[str]) -> list[str]:
    from gputime.record.measuring import known_metrics

    names = [name if "__" in name else name.lower() for name in " ".join(typed).replace(",", " ").split()]
    if not names:
        raise GputimeError("--metrics is empty. To list the names: gputime metrics")
    return known_metrics(names)


def depths_asked(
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


def _unmeasured(store: "Store") -> list[str]:
    """Why a run measured nothing."""
    reasons = {reason for process in store.processes for reason in process.unmeasured.values()}
    in_vain = not store.has("metrics") and not store.tallied_functions()
    return [f"Not measured. {reason}" for reason in sorted(reasons) if in_vain]


def _print_report(runs: Sequence[Run], out: TextIO, quiet: bool) -> None:
    from gputime.analysis.gaps import gaps_of
    from gputime.analysis.summary import summarise
    from gputime.loading import opened
    from gputime.views.screen import screen

    run = runs[0]
    if run.capture is None:
        return complain(" ".join(run.recording.failures))
    with opened(run.capture, [run.recording for run in runs]) as store:
        if quiet:
            in_vain = [reason for each in store.runs.values() for reason in _unmeasured(each)]
            for warning in dict.fromkeys(gaps_of(store) + run.recording.warnings + in_vain):
                complain(warning)
            return
        summary = summarise(store)
    closing = [f"Saved {shlex.quote(str(run.capture))}"]
    if summary.kernels and any(device.counters for device in summary.timed_devices):
        closing.append("Next: add --counters")
    elif any(kernel.instructions or kernel.samples for kernel in summary.kernels):
        closing.append("Next: gputime report --by line")
    lines = labelled("", closing, max(width_of(out), len(closing[0])))
    text = "\n".join([screen(summary, width_of(out)), *lines, ""])
    out.buffer.write(text.encode(out.encoding, "replace"))
    out.flush()


def _exit_like(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # any core file is to be the program's
        with contextlib.suppress(OSError):  # SIGKILL needs no resetting
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    # Everything is on disk, and unloading NumPy and DuckDB would only add to the wait.
    os._exit(status if status >= 0 else 128 - status)


def _each_run(options: Options, depths: Sequence[Depth]) -> list[Options]:
    names = [depth.name for depth in depths] if len(depths) > 1 else []
    return [dataclasses.replace(options, depth=depth, depths=names) for depth in depths] or [options]


def run_and_report(
    command: Sequence[str], out: TextIO, options: Options, depths: Sequence[Depth] = (), quiet: bool = False
) -> NoReturn:
    def preload() -> None:
        with contextlib.suppress(Exception):  # it comes up again, with a message, where they are used
            for module in ("analysis.summary", "views.screen"):
                importlib.import_module(f"gputime.{module}")
            importlib.import_module("gputime.loading").get_ready()

    environment, loaders, runs = starting_environment(), list[threading.Thread](), list[Run]()

    def meanwhile() -> None:
        if not loaders:
            loaders.append(start_thread(preload))

    input_at = input_position(environment) if len(depths) > 1 else None
    if len(depths) > 1:
        complain(
            f"The program runs {len(depths)} times: for --{', --'.join(depth.name for depth in depths)}."
        )
    with contextlib.ExitStack() as latest:
        for each in _each_run(options, depths):
            latest.close()
            if input_at is not None:
                os.lseek(0, input_at, os.SEEK_SET)
            each.output = runs[0].capture if runs else each.output
            runs.append(latest.enter_context(recorded(command, environment, each, complain, meanwhile)))
            if runs[-1].status or not runs[-1].capture:
                break
        try:
            loaders[0].join()
            _print_report(runs, out, quiet)
        except Exception as error:  # whatever became of the report, the exit status is the program's
            complain(f"The report could not be made: {error}")
    _exit_like(runs[-1].status)


def run_demo() -> NoReturn:
    from gputime.demo import choose_demo

    api, command = choose_demo()
    run_and_report(command, sys.stdout, Options(label=f"{api}-demo"))
