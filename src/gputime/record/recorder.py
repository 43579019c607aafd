"""One run, from the command to a folder of streams."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gputime.capture import framing
from gputime.capture.schema import Recording
from gputime.record.child import Child
from gputime.record.depth import Depth
from gputime.record.destination import Destination
from gputime.record.environment import armed, cuda_missing, other_profiler
from gputime.record.nvml_sampling import NvmlSampling
from gputime.record.pm_sampling import PmSampling
from gputime.record.program import find_program


@dataclass
class Options:
    output: Path | None = None
    force: bool = False
    sampling: bool = True
    depth: Depth | None = None
    depths: Sequence[str] = ()  # of all the command's runs, if several; the later ones join `output`
    label: str | None = None  # for the program, in place of its name


@dataclass
class Run:
    status: int  # the exit code, or minus the signal
    recording: Recording
    capture: Path | None


class _Companion(Protocol):
    """What works beside the program, and the variables that the program needs for it."""

    environment: dict[str, str]

    def begin(self, streams: Path, /) -> None: ...
    def end(self) -> None: ...
    def close(self) -> None: ...


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def _companions(
    options: Options, recording: Recording, environment: Mapping[str, str], say: Callable[[str], None]
) -> list[_Companion]:
    companions: list[_Companion] = []
    if depth := options.depth:
        from gputime.record.measuring import Measuring

        recording.depths = list(options.depths)
        companions.append(Measuring(depth, recording, environment, say))
    elif options.sampling and not other_profiler(environment):
        try:
            companions.append(PmSampling(recording, environment))
        except OSError as error:
            recording.warnings.append(
                f"No GPU counters: gputime cannot open a local socket ({error.strerror})."
            )
    return [*companions, NvmlSampling(recording)]


@contextlib.contextmanager
def recorded(
    command: Sequence[str],
    environment: Mapping[str, str],
    options: Options,
    say: Callable[[str], None] = lambda _: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Iterator[Run]:
    """Runs the command to its end. The GPU's counters are given back while the caller reads the run.

    `say` gets what cannot wait for the end. `meanwhile` is called after the start, and must return at once.
    """
    path = find_program(command[0], environment.get("PATH"))
    # Arguments may hold secrets, so a capture has the program's name alone.
    name = os.fsencode(options.label or command[0]).decode(errors="backslashreplace")
    recording = Recording(name, os.uname().nodename, 0, 0, cuda_missing=cuda_missing(environment))
    if reason := other_profiler(environment):
        recording.failures.append(reason)
    companions = _companions(options, recording, environment, say)

    recording.start_monotonic_ns, recording.start_realtime_ns = time.monotonic_ns(), time.time_ns()
    destination = Destination(options.output, options.force, recording, recording.depth in options.depths[1:])
    with destination.undone_on_error():
        if destination.capture:
            environment = armed(environment, destination.streams)
            for companion in companions:
                environment.update(companion.environment)
                companion.begin(destination.streams)
        child = Child(path, command, environment)
    meanwhile()
    ending = child.wait()

    recording.wall_ns = ending.monotonic_ns - recording.start_monotonic_ns
    recording.cpu_ns, recording.cpu_cycles = ending.cpu_ns, ending.cpu_cycles
    if ending.status < 0:
        recording.signal = _signal_name(-ending.status)
    else:
        recording.exit_code = ending.status
    for companion in companions:
        companion.end()
    if destination.capture:
        # If the disk is full the capture reads as unfinished, which it is.
        with contextlib.suppress(OSError):
            recording.streams = sorted(path.stem for path in destination.streams.glob(f"*{framing.SUFFIX}"))
            destination.save()
    try:
        yield Run(ending.status, recording, destination.capture)
    finally:
        for companion in companions:
            companion.close()
