"""Has rocprofv3 record a program's work on AMD GPUs."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gputime.capture import folder
from gputime.capture.schema import COUNTERS, Recording
from gputime.errors import GputimeError
from gputime.record.depth import Depth, input_position
from gputime.record.ranks import job_in
from gputime.vendors.amd import plan, rocprofv3
from gputime.vendors.amd.driver import main_arch

_LOST = "rocprofv3 writes its files at exit, so work on AMD GPUs is lost with a program that is killed."


class Rocm:
    def __init__(self, depth: Depth | None, recording: Recording, environment: Mapping[str, str]) -> None:
        """Raises if rocprofv3 cannot do it."""
        self.path, self._recording = rocprofv3.find(environment), recording
        self.environment: dict[str, str] = {}
        self._passes: list[list[str]] = [[]]
        self._choosing: list[str] = []
        self._input_at: int | None = None
        if depth:
            self._plan(depth, environment)

    def _plan(self, depth: Depth, environment: Mapping[str, str]) -> None:
        recording, arch, job = self._recording, main_arch() or "", job_in(environment)
        if depth.name != COUNTERS or depth.range is not None:
            option = "--range" if depth.name == COUNTERS else f"--{depth.name}"
            raise GputimeError(
                f"{option} is for NVIDIA GPUs. For AMD's there are --counters, --kernel and --skip."
            )
        self._passes, metrics = plan.passes_for(depth.metrics, arch)
        if not metrics:
            raise GputimeError(
                f"gputime knows no counters of {arch}. Name raw ones, as in --metrics SQ_WAVES."
            )
        if job:
            if len(self._passes) > job.size:
                raise GputimeError(
                    f"These metrics need {len(self._passes)} passes, "
                    f"and the job has {job.size} ranks to spread "
                    "them over. A rank cannot run again, so ask for fewer."
                )
            self._passes = [self._passes[(job.rank or 0) % len(self._passes)]]
            metrics = [
                name for name in metrics if {*self._passes[0]} >= {*(plan.counters_for(name, arch) or ())}
            ]
        elif len(self._passes) > 1:
            self._input_at = input_position(environment, "pass over the counters", "Ask for fewer metrics")
        recording.depth, recording.drops_cold, recording.metrics = COUNTERS, depth.drops_cold, metrics
        recording.kernel, recording.counted_span = (
            depth.kernel.pattern if depth.kernel else None,
            list(depth.span),
        )
        self._choosing = rocprofv3.choosing(recording.kernel, *depth.span)

    @property
    def runs(self) -> int:
        return len(self._passes)

    def begin(self, streams: Path) -> None:
        self._folder = streams / folder.ROCPROF
        self._folder.mkdir(mode=0o700)

    def commands(self, command: Sequence[str]) -> Iterator[list[str]]:
        """One for each pass. Only the first traces more than kernels."""
        for number, counters in enumerate(self._passes):
            if self._input_at is not None:
                os.lseek(0, self._input_at, os.SEEK_SET)
            options = rocprofv3.options(self._folder / f"pass-{number + 1}", counters, traces=number == 0)
            yield [self.path, *options, *self._choosing, "--", *command]

    def note_start(self) -> None:
        suspended_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()
        self._recording.start_boottime_ns = self._recording.start_monotonic_ns + suspended_ns

    def end(self) -> None:
        if self._recording.signal and not any(self._folder.rglob("*_kernel_trace.csv")):
            self._recording.failures.append(_LOST)

    def close(self) -> None:
        """rocprofv3 has ended with the program."""
