"""`gputime PROGRAM` and `gputime demo`."""

import contextlib
import importlib
import os
import resource
import shlex
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, TextIO

from gputime.cli.output import complain, width_of
from gputime.record.recorder import Run, record
from gputime.views.terminal import printable


def starting_environment() -> dict[str, str]:
    """As it was before Python and gputime added to it: under the C locale, Python sets LC_CTYPE."""
    entries = [
        os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    ]
    return {name: value for name, _, value in entries if name}


def _print_report(run: Run, out: TextIO, quiet: bool) -> None:
    from gputime.analysis.gaps import gaps_of
    from gputime.analysis.summary import summarise
    from gputime.loading import opened
    from gputime.views.screen import screen

    if run.capture is None:
        return complain(" ".join(run.recording.failures))
    with opened(run.capture, just_recorded=run.recording) as store:
        if quiet:
            for warning in gaps_of(store) + run.recording.warnings:
                complain(warning)
            return
        text = screen(summarise(store), width_of(out))
    text += f"\nSaved {printable(shlex.quote(str(run.capture)))}\n"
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


def run_and_report(
    command: Sequence[str],
    out: TextIO,
    output: Path | None = None,
    force: bool = False,
    quiet: bool = False,
    label: str | None = None,
) -> NoReturn:
    def preload() -> None:
        with contextlib.suppress(Exception):  # it comes up again, with a message, where they are used
            for module in ("loading", "analysis.summary", "views.screen"):
                importlib.import_module(f"gputime.{module}")

    loader = threading.Thread(target=preload, daemon=True)
    run = record(command, starting_environment(), output, force, label, meanwhile=loader.start)
    try:
        loader.join()
        _print_report(run, out, quiet)
    except Exception as error:  # whatever became of the report, the exit status is the program's
        complain(f"The report could not be made: {error}")
    _exit_like(run.status)


def run_demo() -> NoReturn:
    from gputime.demo import choose_demo

    api, command = choose_demo()
    run_and_report(command, sys.stdout, label=f"{api}-demo")
