"""The recorder's part in a depth: which kernels, which counters, and when to give up."""

import contextlib
import socket
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from gputime.capture import folder
from gputime.capture.schema import COUNTERS, HOTSPOTS, Recording
from gputime.errors import GputimeError
from gputime.record.depth import Depth
from gputime.record.jit_sources import keeping_sources
from gputime.record.patience import Patience
from gputime.record.pc_sampling import PcSampling
from gputime.record.questions import Questions
from gputime.record.strangers import STRANGER, has_strangers
from gputime.record.threads import signals_blocked, start_thread
from gputime.record.turns import take_turn
from gputime.vendors.nvidia import perfworks, plan, tallies
from gputime.vendors.symbols import communicates, matches

_MOST_METRICS = 300
_TURN_WAIT_S = 60.0


def known_metrics(typed: list[str]) -> list[str]:
    """Raises for a name that this machine's GPUs lack; with no GPU, for one that all chips lack."""
    from gputime.vendors.nvidia import nvml

    if len(typed) > _MOST_METRICS:
        raise GputimeError(
            f"--metrics has {len(typed):,} names, and takes {_MOST_METRICS}. Split them over runs."
        )
    try:
        with signals_blocked():
            return plan.resolved(typed, nvml.chips() or plan.countable_chips())
    except perfworks.CuptiError as error:
        raise GputimeError(f"The metrics cannot be looked up: {error}. Run gputime doctor.") from error


class Measuring:
    def __init__(
        self,
        depth: Depth,
        recording: Recording,
        environment: Mapping[str, str],
        say: Callable[[str], None],
    ) -> None:
        self._depth, self._recording, self._say = depth, recording, say
        recording.depth, recording.drops_cold, recording.metrics = depth.name, depth.drops_cold, depth.metrics
        recording.chooses_launches = depth.chooses_launches
        recording.kernel = depth.kernel.pattern if depth.kernel and not depth.chooses_launches else None
        self._sampling = PcSampling(environment) if depth.name == HOTSPOTS else None
        recording.sample_cycles = self._sampling.cycles if self._sampling else None
        self._patience = Patience(recording, environment, say)
        self._loading: threading.Thread | None = None
        self._planning = threading.Lock()
        self._turns: dict[str, socket.socket | None] = {}
        self._plans: dict[str, list[str]] = {}
        self._questions = Questions(
            kernel=self._kernel,
            plan=self._plan,
            sample=self._sample,
            alone=self._alone,
            stalled=self._patience.stalled,
        )
        self.environment = {"GPUTIME_RECORDER": self._questions.address, "GPUTIME_DEPTH": depth.name}
        if depth.name != COUNTERS:
            self.environment |= keeping_sources(environment)
        if depth.range is not None:
            self.environment["GPUTIME_RANGE"] = depth.range

    def begin(self, streams: Path) -> None:
        self._streams = streams
        if self._depth.name != COUNTERS:
            (streams / folder.CODE).mkdir(mode=0o700)
        self._loading = start_thread(self._load)

    def end(self) -> None:
        self._questions.close()

    def close(self) -> None:
        if self._sampling and self._loading:
            self._loading.join()  # its trial has the counters, which the next run may want
        for turn in filter(None, self._turns.values()):
            turn.close()

    def _load(self) -> None:
        """Gets ready for the GPUs that NVML suggests, while the program starts."""
        from gputime.vendors.nvidia import nvml

        with self._planning, contextlib.suppress(perfworks.CuptiError):  # the plan meets it again
            for chip in nvml.chips() if self._depth.name == COUNTERS else ():
                self._cuda_plan(chip)
            if self._sampling and len(gpus := list(nvml.gpus())) == 1:
                self._turns[gpus[0]] = take_turn(gpus[0], 0)
                if self._turns[gpus[0]]:
                    self._sampling.obstacle(gpus[0])
                else:
                    del self._turns[gpus[0]]

    def _cuda_plan(self, chip: str) -> list[str]:
        if chip not in self._plans:
            self._plans[chip] = plan.for_cuda(chip, self._recording.metrics)
            self._patience.passes = max(self._patience.passes, perfworks.passes(chip, self._plans[chip]) or 1)
        return self._plans[chip]

    def _kernel(self, symbol: str) -> str:
        pattern = self._depth.kernel
        if pattern and not matches(pattern, symbol):
            raise GputimeError("--kernel does not match it.")
        if not pattern and communicates(symbol):
            raise GputimeError("It waits for other GPUs, and could hang alone. --kernel measures it anyway.")
        return "{} {}".format(*self._depth.span)

    def _alone(self, uuid: str) -> None:
        """OpenCL's samples are of the whole GPU."""
        from gputime.vendors.nvidia import nvml

        if (gpu := nvml.gpus().get(uuid)) and has_strangers(gpu, self._streams):
            raise GputimeError(STRANGER)

    def _plan(self, api: str, uuid: str, chip: str) -> str:
        if api == "opencl":
            self._alone(uuid)
        with self._planning:
            self._require_turn(uuid)
            if self._depth.name != COUNTERS:
                return " ".join(tallies.COUNTS)
            try:
                if api == "opencl":
                    return " ".join(plan.for_opencl(chip, self._recording.metrics))
                return " ".join(self._cuda_plan(chip))
            except perfworks.CuptiError as error:
                raise GputimeError(str(error)) from error

    def _sample(self, uuid: str, pid: str) -> str:
        assert self._sampling
        with self._planning:
            self._require_turn(uuid)
            return f"{self._sampling.period_for(uuid, int(pid))} {self._depth.chooses_launches:d}"

    def _require_turn(self, uuid: str) -> None:
        """A rank does not wait: the one that has the counters may be waiting for it."""
        in_a_job = self._recording.job is not None
        if uuid not in self._turns:
            self._turns[uuid] = take_turn(uuid, 1) or (None if in_a_job else self._wait_for_turn(uuid))
        if not self._turns[uuid] and in_a_job:
            raise GputimeError("Another rank or run has this GPU's counters. Give each rank a GPU.")
        if not self._turns[uuid]:
            raise GputimeError("Another run of gputime kept the counters. Try again when it has ended.")

    def _wait_for_turn(self, uuid: str) -> socket.socket | None:
        self._say(f"Another run of gputime has this GPU's counters. Waiting up to {_TURN_WAIT_S:.0f} s.")
        return take_turn(uuid, _TURN_WAIT_S)
