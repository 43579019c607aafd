"""One recording: its folder, and what works beside the program."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from gputime.capture import framing
from gputime.capture.schema import Recording
from gputime.errors import GputimeError
from gputime.record.depth import Depth
from gputime.record.destination import Destination
from gputime.record.environment import (
    NVTX,
    counts_on_amd,
    cuda_missing,
    is_taken,
    of_recording,
    other_profiler,
)
from gputime.record.host_clock import clock_error_ns
from gputime.record.pm_sampling import PmSampling
from gputime.record.ranks import Job, misplaced
from gputime.record.readings import Readings
from gputime.vendors.amd.driver import main_arch

if TYPE_CHECKING:
    from gputime.log.request import LogRequest
    from gputime.record.rocm import Rocm

Say = Callable[[str], None]


@dataclass
class Options:
    output: Path | None = None
    force: bool = False
    sampling: bool = True
    depth: Depth | None = None
    depths: Sequence[str] = ()  # of all the command's runs, if several; the later ones join `output`
    label: str | None = None  # for the program, in place of its name
    callers: bool = False
    start_paused: bool = False
    delay_ns: int = 0
    duration_ns: int | None = None
    log: "LogRequest | None" = None
    log_only: bool = False  # whether the capture serves only to write the log
    starts_program: bool = True  # whether the recorder does
    job: Job | None = None  # whose ranks share the capture


class _Companion(Protocol):
    """What works beside the program, and the variables that the program needs for it."""

    environment: dict[str, str]

    def begin(self, streams: Path, /) -> None: ...
    def end(self) -> None: ...
    def close(self) -> None: ...


def _rocm(options: Options, recording: Recording, environment: Mapping[str, str]) -> "Rocm | None":
    from gputime.record.rocm import Rocm

    depth = options.depth if counts_on_amd(environment) else None
    try:
        if not options.starts_program:
            raise GputimeError(
                "rocprofv3 must start the program. Put gputime in front of it, or use gputime.run."
            )
        if options.start_paused or options.delay_ns or options.duration_ns:
            raise GputimeError(
                "rocprofv3 records only whole runs. Leave out --start-paused, --delay and --duration."
            )
        return Rocm(depth, recording, environment)
    except GputimeError as error:
        if depth:
            raise
        recording.warnings.append(f"On AMD GPUs, OpenCL is recorded but not HIP: {error}")
        return None


def _companions(
    options: Options, recording: Recording, environment: Mapping[str, str], say: Say, has_amd: bool
) -> list[_Companion]:
    companions: list[_Companion] = []
    if (depth := options.depth) and not counts_on_amd(environment):
        from gputime.record.measuring import Measuring

        recording.depths = list(options.depths)
        companions.append(Measuring(depth, recording, environment, say))
    elif not depth and options.sampling and not options.log_only and not other_profiler(environment):
        try:
            companions.append(PmSampling(recording, environment))
        except OSError as error:
            recording.warnings.append(
                f"No GPU counters: gputime cannot open a local socket ({error.strerror})."
            )
    if not options.log_only:
        companions.append(Readings(recording))
        companions += [Readings(recording, framing.AMDGPU)] if has_amd else []
    if options.log:
        from gputime.log.writer import LogWriter

        companions.append(LogWriter(options.log, recording, say, says_gaps=options.log_only))
    return companions


class Recorder:
    def __init__(
        self, program: str, environment: Mapping[str, str], options: Options, say: Say, age_ns: int = 0
    ) -> None:
        """`say` gets what cannot wait for the end. `age_ns` is how long the program has been running."""
        # Arguments may hold secrets, so a capture has the program's name alone.
        name = os.fsencode(options.label or program).decode(errors="backslashreplace")
        has_amd = main_arch() is not None
        self.recording = recording = Recording(
            name,
            os.uname().nodename,
            0,
            0,
            cuda_missing=None if has_amd else cuda_missing(environment),
            callers=options.callers,
        )
        if job := options.job:
            recording.job, recording.job_size, recording.rank = job
            recording.clock_error_ns = clock_error_ns()
        if warning := misplaced(program):
            say(warning)
            recording.warnings.append(warning)
        if reason := other_profiler(environment):
            recording.failures.append(reason)
        if is_taken(environment, NVTX):
            recording.warnings.append(f"NVTX ranges are not recorded, as another tool has {NVTX}. Unset it.")
        self.rocm = _rocm(options, recording, environment) if has_amd and not options.log_only else None
        self._options, self._environment = options, environment
        self._companions = [
            *_companions(options, recording, environment, say, has_amd),
            *filter(None, [self.rocm]),
        ]
        recording.start_monotonic_ns, recording.start_realtime_ns = (
            time.monotonic_ns() - age_ns,
            time.time_ns() - age_ns,
        )
        if self.rocm:
            self.rocm.note_start()
        self._from_ns = recording.start_monotonic_ns + options.delay_ns
        self.until_ns = None if options.duration_ns is None else self._from_ns + options.duration_ns
        self.destination = Destination(
            options.output, options.force, recording, recording.depth in options.depths[1:], options.job
        )

    def begin(self) -> dict[str, str]:
        """The variables that tell the collector of this recording. There are none if no disk has room."""
        if not self.destination.capture:
            return {}
        options, variables = self._options, of_recording(self._environment, self.destination.streams)
        asked = {
            "CALLERS": options.callers,
            "PAUSED": options.start_paused,
            "FROM_NS": options.delay_ns and self._from_ns,
            "UNTIL_NS": self.until_ns,
        }
        variables |= {f"GPUTIME_{name}": str(int(value)) for name, value in asked.items() if value}
        for companion in self._companions:
            variables |= companion.environment
            companion.begin(self.destination.streams)
        return variables

    def streams(self) -> list[Path]:
        return sorted(self.destination.streams.glob(f"*{framing.SUFFIX}")) if self.destination.capture else []

    def end(self, end_ns: int) -> None:
        recording = self.recording
        recording.ran_on = self.until_ns is not None and end_ns >= self.until_ns
        recording.wall_ns = end_ns - recording.start_monotonic_ns
        for companion in self._companions:
            companion.end()
        if self.destination.capture:
            # If the disk is full the capture reads as unfinished, which it is.
            with contextlib.suppress(OSError):
                recording.streams = [path.stem for path in self.streams()]
                self.destination.save()

    def close(self) -> None:
        """Gives the GPU's counters back, which the caller need not wait for before it reads the capture."""
        for companion in self._companions:
            companion.close()
