"""One run, from the command to a folder of streams."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputime.capture import framing
from gputime.capture.schema import Recording
from gputime.record.child import Child, Ending
from gputime.record.environment import armed
from gputime.record.program import find_program
from gputime.record.recorder import Options, Recorder, Say
from gputime.record.strangers import is_being_written

# The collector waits ten seconds for the work that was launched within --duration.
_SETTLING_NS = 15_000_000_000
_POLL_NS = 10_000_000


@dataclass
class Run:
    status: int | None  # the exit code, or minus the signal; None while the program runs on
    recording: Recording
    capture: Path | None
    streams: Path | None = None


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def _wait(child: Child, recorder: Recorder) -> Ending | None:
    """Until the program has ended, or the streams of its --duration have."""
    ending = child.wait(recorder.until_ns)
    end_ns = time.monotonic_ns() + _SETTLING_NS
    while not ending and time.monotonic_ns() < end_ns:
        if not any(
            is_being_written(path) for path in recorder.streams() if not framing.is_of_a_sampler(path)
        ):
            break
        ending = child.wait(time.monotonic_ns() + _POLL_NS)
    return ending


@contextlib.contextmanager
def recorded(
    command: Sequence[str],
    environment: Mapping[str, str],
    options: Options,
    say: Say = lambda _: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Iterator[Run]:
    """Gives the run when its recording has ended, and on leaving waits for a program that runs on.

    `meanwhile` is called after the start, and must return at once.
    """
    path = find_program(command[0], environment.get("PATH"))
    recorder = Recorder(command[0], environment, options, say)
    with recorder.destination.undone_on_error():
        variables = recorder.begin()
        commands: Iterator[Sequence[str]] = iter([command])
        if variables and (rocm := recorder.rocm):
            path, commands = rocm.path, rocm.commands(command)
            if rocm.runs > 1:
                say(f"The program runs {rocm.runs} times, once for each pass over the counters.")
        child = Child(path, next(commands), armed(environment, variables) if variables else environment)
    meanwhile()
    recording, ending = recorder.recording, _wait(child, recorder)
    if ending:
        recording.cpu_ns, recording.cpu_cycles = ending.cpu_ns, ending.cpu_cycles
        if ending.status < 0:
            recording.signal = _signal_name(-ending.status)
        else:
            recording.exit_code = ending.status
    recorder.end(ending.monotonic_ns if ending else recorder.until_ns or 0)
    run = Run(ending.status if ending else None, recording, recorder.destination.capture)
    run.streams = run.capture and recorder.destination.streams
    for number, again in enumerate(commands, 2):
        if run.status == 0 and (later := Child(path, again, environment).wait()) and later.status:
            run.status = later.status
            recording.failures.append(
                f"The program failed in pass {number} over the counters ({later.status})."
            )
            recorder.destination.save()
    if options.job:  # the rank that reports waits for others, which may want the counters
        recorder.close()
    try:
        yield run
    finally:
        recorder.close()
        if not ending and (ending := child.wait()):
            run.status = ending.status
