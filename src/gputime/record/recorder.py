"""One run, from the command to a folder of streams."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputime.capture import framing
from gputime.capture.schema import Recording
from gputime.record.child import Child
from gputime.record.destination import Destination
from gputime.record.environment import armed, cuda_missing, other_profiler
from gputime.record.program import find_program
from gputime.record.sampler import Sampler


@dataclass
class Run:
    status: int  # the exit code, or minus the signal
    recording: Recording
    capture: Path | None


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def record(
    command: Sequence[str],
    environment: Mapping[str, str],
    output: Path | None = None,
    force: bool = False,
    label: str | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Run:
    """Runs the command to its end. `meanwhile` is called once it has started, and must return at once."""
    path = find_program(command[0], environment.get("PATH"))
    # Arguments may hold secrets, so a capture has the program's name alone.
    name = os.fsencode(label or command[0]).decode(errors="backslashreplace")
    recording = Recording(name, os.uname().nodename, time.monotonic_ns(), time.time_ns())
    recording.cuda_missing = cuda_missing(environment)
    if reason := other_profiler(environment):
        recording.failures.append(reason)

    destination = Destination(output, force, recording)
    with destination.undone_on_error():
        child = Child(
            path, command, armed(environment, destination.streams) if destination.capture else environment
        )
    sampler = Sampler(destination.streams) if destination.capture else None
    meanwhile()
    ending = child.wait()

    recording.wall_ns = ending.monotonic_ns - recording.start_monotonic_ns
    recording.cpu_ns = ending.cpu_ns
    if ending.status < 0:
        recording.signal = _signal_name(-ending.status)
    else:
        recording.exit_code = ending.status
    if sampler:
        sampler.stop()
        recording.warnings += [sampler.warning] if sampler.warning else []
        # If the disk is full the capture reads as unfinished, which it is.
        with contextlib.suppress(OSError):
            recording.streams = sorted(path.stem for path in destination.streams.glob(f"*{framing.SUFFIX}"))
            destination.save()
    return Run(ending.status, recording, destination.capture)
