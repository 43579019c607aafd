"""Samples utilisation, memory, clocks and power from outside the program, into a stream of its own."""

import contextlib
import importlib
import os
import threading
import time
from pathlib import Path

from gputime.capture import framing
from gputime.capture.folder import private_opener
from gputime.capture.schema import Recording
from gputime.record.strangers import recorded_pids
from gputime.record.threads import start_thread
from gputime.record.turns import take_turn

# NVML's own figures change no faster.
_PERIOD_S = 0.1
# NVML can take seconds to start on a machine with many idle GPUs; the report does not wait for it.
_STOP_WAIT_S = 1.0
_MODULES = {framing.NVML: "nvidia.nvml", framing.AMDGPU: "amd.driver"}


class Readings:
    """Of NVIDIA's GPUs, or of AMD's."""

    def __init__(self, recording: Recording, driver: str = framing.NVML) -> None:
        self.environment: dict[str, str] = {}
        self._recording, self._driver = recording, driver
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def begin(self, streams: Path) -> None:
        self._streams = streams
        self._thread = start_thread(self._run)

    def end(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(_STOP_WAIT_S)

    def close(self) -> None:
        """A driver serves any number of users, so there is nothing to give back."""

    def _run(self) -> None:
        try:
            # Starting NVML wakes every GPU, so wait until the program wants one.
            while self._driver == framing.NVML and not recorded_pids(self._streams):
                if self._stopping.wait(_PERIOD_S):
                    return
            self._sample()
        except OSError as error:
            self._recording.warnings.append(
                f"The samples of utilisation, clocks and power end early: {error.strerror}."
            )

    def _sample(self) -> None:
        driver = importlib.import_module(f"gputime.vendors.{_MODULES[self._driver]}")
        gpus = driver.gpus()
        if not gpus or self._stopping.is_set():
            return
        path, job = self._streams / f"{self._driver}-{os.getpid()}{framing.SUFFIX}", self._recording.job
        with open(path, "xb", opener=private_opener) as file, contextlib.ExitStack() as turns:
            writer = framing.StreamWriter(
                file, self._driver, "Sample", ["time_ns", "uuid", *driver.READINGS], gpus
            )
            others = set(gpus) if job else set()
            while True:
                # One rank of a job reads each GPU. When it ends, another goes on.
                for key in list(others):
                    if turn := take_turn(key, 0, at=job or ""):
                        turns.enter_context(turn)
                        others.remove(key)
                writer.write(
                    [time.monotonic_ns(), position, *driver.read(gpu)]
                    for position, (key, gpu) in enumerate(gpus.items(), 1)
                    if key not in others
                )
                if self._stopping.wait(_PERIOD_S):
                    return
