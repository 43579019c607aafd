"""Decides which GPUs have their counters sampled, and for how long. pm_worker.py does it."""

import contextlib
import itertools
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gputime.capture import framing
from gputime.capture.schema import Recording
from gputime.record.pm_handle import END_WAIT_S, Worker
from gputime.record.questions import Questions
from gputime.record.strangers import STRANGER, has_strangers
from gputime.record.threads import start_thread
from gputime.record.turns import take_turn
from gputime.vendors.nvidia.refusals import MIG

_WATCH_S = 0.1
# The program waits for the first sampler, or a short one would have ended before it began.
_START_WAIT_S = 1.0
_TURN_WAIT_S = 0.2


def _sees_one_gpu(environment: Mapping[str, str]) -> bool:
    """Told without NVML, whose start wakes every GPU."""
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return len(list(Path("/dev").glob("nvidia[0-9]*"))) == 1
    return listed not in ("", "-1") and "," not in listed


class PmSampling:
    def __init__(self, recording: Recording, environment: Mapping[str, str]) -> None:
        self._recording, self._given = recording, environment
        self._lock = threading.Lock()
        self._workers: list[Worker] = []
        self._by_uuid: dict[str, Worker] = {}
        self._used: set[str] = set()
        self._released = False
        self._numbers = itertools.count()
        self._questions = Questions(using=self._using, release=self._release)
        self.environment = {"GPUTIME_RECORDER": self._questions.address}

    def begin(self, streams: Path) -> None:
        self._streams = streams
        if _sees_one_gpu(self._given):
            start_thread(self._begin_early)

    def end(self) -> None:
        """Returns when the streams are whole. The workers take longer to give the counters back."""
        self._questions.close()
        self._let_go(None)
        self._recording.sampled = sorted(self._used)
        for uuid in self._used & self._by_uuid.keys():
            worker = self._by_uuid[uuid]
            worker.whole.wait(2 * END_WAIT_S)
            if worker.failure:
                self._recording.unsampled[uuid] = worker.failure
        for worker in self._workers:
            if not any(self._by_uuid.get(uuid) is worker for uuid in self._used):
                worker.stream.unlink(missing_ok=True)

    def close(self) -> None:
        """The next command may want the counters."""
        for worker in self._workers:
            if worker.thread:
                worker.thread.join(2 * END_WAIT_S)

    def _begin_early(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._released:
                return
            worker = self._spawn({})
            from gputime.vendors.nvidia import nvml

            gpus = nvml.gpus()
            uuid = nvml.first_visible(gpus, self._given.get("CUDA_VISIBLE_DEVICES", "0"))
            self._assign(worker, uuid, gpus.get(uuid))

    def _using(self, uuid: str) -> None:
        from gputime.vendors.nvidia import nvml

        with self._lock:
            if uuid not in self._used and not self._released:
                self._used.add(uuid)
                for other in self._by_uuid.keys() - self._used:
                    self._by_uuid.pop(other).letting_go.set()
                # What kept an early worker off the GPU may be over.
                if uuid not in self._by_uuid or self._by_uuid[uuid].failure:
                    self._start(uuid, nvml.gpus())
            worker = self._by_uuid.get(uuid) if len(self._used) == 1 else None
        if worker:
            worker.settled.wait(_START_WAIT_S)

    def _start(self, uuid: str, gpus: Mapping[str, Any]) -> None:
        from gputime.vendors.nvidia import nvml

        self._by_uuid.pop(uuid, None)
        if uuid not in gpus:
            absent = "NVML does not list this GPU, so gputime cannot tell who else uses it. Try nvidia-smi."
            self._recording.unsampled[uuid] = MIG if any(map(nvml.has_slices, gpus.values())) else absent
            return
        try:
            self._assign(self._spawn({"CUDA_VISIBLE_DEVICES": uuid}), uuid, gpus[uuid])
        except OSError as error:
            self._recording.unsampled[uuid] = f"The sampling process could not start: {error.strerror}."

    def _release(self) -> None:
        self._let_go("The program's own profiler needed them.")
        self.close()

    def _let_go(self, reason: str | None) -> None:
        # NVML can take seconds to start, with the lock held; that worker ends with this process.
        locked = self._lock.acquire(timeout=END_WAIT_S)
        self._released = True
        for worker in self._workers:
            worker.failure = worker.failure or reason
            worker.letting_go.set()
        if locked:
            self._lock.release()

    def _spawn(self, variables: dict[str, str]) -> Worker:
        stream = self._streams / f"{framing.PM}-{os.getpid()}-{next(self._numbers)}{framing.SUFFIX}"
        self._workers.append(Worker(stream, {**self._given, **variables}))
        return self._workers[-1]

    def _assign(self, worker: Worker, uuid: str, gpu: Any) -> None:
        if gpu:
            self._by_uuid[uuid] = worker
        worker.thread = start_thread(self._oversee, worker, uuid, gpu)

    def _oversee(self, worker: Worker, uuid: str, gpu: Any) -> None:
        turn = None
        if gpu and has_strangers(gpu, self._streams):
            worker.failure = STRANGER
        elif gpu and not (turn := take_turn(uuid, _TURN_WAIT_S)):
            worker.failure = "Another run of gputime held this GPU's counters. Run one at a time."
        elif gpu and not self._released:
            worker.sample(uuid)
            while not worker.failure and not worker.letting_go.is_set() and not worker.settled.is_set():
                if worker.heard(_WATCH_S / 10):
                    worker.settled.set()
            while not worker.failure and not worker.letting_go.wait(_WATCH_S) and not worker.heard(0):
                if has_strangers(gpu, self._streams):
                    worker.failure = STRANGER
        if not worker.settled.is_set():
            worker.process.kill()
        worker.end()
        if turn:
            turn.close()
