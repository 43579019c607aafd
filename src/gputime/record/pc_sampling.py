"""Decides whether a process may sample a GPU's instructions, which hangs if another has the counters."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from gputime.errors import GputimeError
from gputime.record.pm_handle import Worker
from gputime.record.strangers import living

CYCLES = "GPUTIME_SAMPLE_CYCLES"
# A busy H100 then gives 8 million samples a second, and CUPTI reads 20 million.
_CYCLES = 1 << 14
_PERIODS = range(5, 32)
_CHECK_WAIT_S = 20.0
# Another profiler may have begun since an older check.
_FRESH_S = 5.0


class PcSampling:
    def __init__(self, environment: Mapping[str, str]) -> None:
        typed = environment.get(CYCLES, "").strip() or str(_CYCLES)
        periods = {str(1 << period): period for period in _PERIODS}
        if typed not in periods:
            raise GputimeError(f"{CYCLES} is '{typed}'. Give it a power of two from 32, such as {_CYCLES}.")
        self._period, self._environment = periods[typed], environment
        self.cycles = int(typed)
        self._free_at: dict[str, float] = {}
        self._holders: dict[str, int] = {}

    def obstacle(self, uuid: str) -> str | None:
        """Tries the counters as a default run does, which fails where PC sampling would hang."""
        if time.monotonic() < self._free_at.get(uuid, -_FRESH_S) + _FRESH_S:
            return None
        with tempfile.TemporaryDirectory(prefix="gputime-") as scratch:
            worker = Worker(Path(scratch, "trial"), {**self._environment, "CUDA_VISIBLE_DEVICES": uuid})
            worker.sample(uuid)
            answered = worker.heard(_CHECK_WAIT_S)
            worker.settled.set()
            worker.end()
        if not answered:
            return "The GPU's counters do not answer. Check for other profilers and DCGM."
        if not worker.failure:
            self._free_at[uuid] = time.monotonic()
        return worker.failure

    def period_for(self, uuid: str, pid: int) -> int:
        """The process then has the GPU's sampling until it ends."""
        if self._holders.get(uuid, pid) != pid and living({self._holders[uuid]}):
            raise GputimeError("Several processes used one GPU at once, and only the first is sampled.")
        if obstacle := self.obstacle(uuid):
            raise GputimeError(obstacle)
        self._holders[uuid] = pid
        return self._period
