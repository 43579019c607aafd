"""`gputime PROGRAM` and `gputime demo`."""

import contextlib
import importlib
import os
import resource
import shlex
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

from gputime.capture import folder
from gputime.capture.schema import DEFAULT
from gputime.cli.options import Asked
from gputime.cli.output import complain, width_of
from gputime.record import job_folder
from gputime.record.depth import input_position
from gputime.record.ranks import Job
from gputime.record.recorder import Options
from gputime.record.run import Run, recorded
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


def _unmeasured(store: "Store") -> list[str]:
    """Why a run measured nothing."""
    reasons = {reason for process in store.processes for reason in process.unmeasured.values()}
    in_vain = not store.has("metrics") and not store.tallied_functions()
    return [f"Not measured. {reason}" for reason in sorted(reasons) if in_vain]


def _is_to_report(run: Run, job: Job, quiet: bool) -> bool:
    """Each rank seals its own streams. Under --quiet none waits for another, and each says its own gaps."""
    from gputime.analysis.gaps import gaps_of
    from gputime.loading import opened_member

    assert run.streams
    with opened_member(run.streams, run.recording) as store:
        gaps = gaps_of(store) + _unmeasured(store) if quiet else []
    job_folder.mark_done(run.streams)
    if quiet:
        for warning in gaps + run.recording.warnings * (not job.rank):
            complain(f"{job.member}: {warning}")
        return False
    # After a failure the others may wait for this rank for ever, until the launcher sees it end.
    most_s = job_folder.FAILED_WAIT_S if run.status else job_folder.WAIT_S
    age_s = (time.monotonic_ns() - run.recording.start_monotonic_ns) / 1e9
    return job_folder.await_others(run.streams, job, age_s, most_s)


def _print_report(runs: Sequence[Run], out: TextIO, quiet: bool, job: Job | None) -> None:
    from gputime.analysis.gaps import gaps_of
    from gputime.hosts import summary_of
    from gputime.loading import opened
    from gputime.views.screen import screen

    run = runs[0]
    if run.capture is None:
        return complain(" ".join(run.recording.failures))
    job = job if folder.job_of(run.capture) else None  # with no room, a rank has a capture of its own
    if job and not _is_to_report(run, job, quiet):
        return
    with opened(run.capture, [] if job else [run.recording for run in runs]) as store:
        if quiet:
            in_vain = [reason for each in store.runs.values() for reason in _unmeasured(each)]
            for warning in dict.fromkeys(gaps_of(store) + run.recording.warnings + in_vain):
                complain(warning)
            return
        summary = summary_of(store)
    closing = [f"Saved {shlex.quote(str(run.capture))}"]
    if len(summary.ranks) > 1:
        closing.append("Next: gputime report --by rank")
    elif run.recording.callers and summary.kernels:
        closing.append("Next: gputime report --by caller")
    elif summary.ranges and summary.depth == DEFAULT:
        closing.append("Next: gputime report --by range")
    elif summary.kernels and any(device.counters for device in summary.timed_devices):
        closing.append("Next: add --counters")
    elif any(kernel.instructions or kernel.samples for kernel in summary.kernels):
        closing.append("Next: gputime report --by line")
    lines = labelled("", closing, max(width_of(out), len(closing[0])))
    text = "\n".join([screen(summary, width_of(out)), *lines, ""])
    out.buffer.write(text.encode(out.encoding, "replace"))
    out.flush()


def print_report(runs: Sequence[Run], out: TextIO, quiet: bool, job: Job | None = None) -> None:
    try:
        _print_report(runs, out, quiet, job)
    except Exception as error:  # whatever became of the report, the exit status is the program's
        complain(f"The report could not be made: {error}")


def _exit_like(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # any core file is to be the program's
        with contextlib.suppress(OSError):  # SIGKILL needs no resetting
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    # Everything is on disk, and unloading NumPy and DuckDB would only add to the wait.
    os._exit(status if status >= 0 else 128 - status)


def run_and_report(command: Sequence[str], out: TextIO, asked: Asked) -> NoReturn:
    def preload() -> None:
        with contextlib.suppress(Exception):  # it comes up again, with a message, where they are used
            for module in ("hosts", "views.screen"):
                importlib.import_module(f"gputime.{module}")
            importlib.import_module("gputime.loading").get_ready()

    environment, loaders, runs = starting_environment(), list[threading.Thread](), list[Run]()

    def meanwhile() -> None:
        if not loaders:
            loaders.append(start_thread(preload))

    asked.add_log(environment)
    each_run = asked.each_run()
    input_at = input_position(environment) if len(each_run) > 1 else None
    if len(each_run) > 1:
        complain(f"The program runs {len(each_run)} times: for --{', --'.join(each_run[0].depths)}.")
    for options in each_run:
        if input_at is not None:
            os.lseek(0, input_at, os.SEEK_SET)
        options.output = runs[0].capture if runs else options.output
        with recorded(command, environment, options, complain, meanwhile) as run:
            runs.append(run)
            if is_last := bool(options is each_run[-1] or run.status or not run.capture):
                loaders[0].join()
                print_report(runs, out, asked.quiet, options.job)
        if is_last or run.status:
            break
    if not is_last:  # it failed after its --duration
        print_report(runs, out, asked.quiet)
    _exit_like(run.status or 0)


def run_demo() -> NoReturn:
    from gputime.demo import choose_demo

    api, command = choose_demo()
    run_and_report(command, sys.stdout, Asked(Options(label=f"{api}-demo")))
