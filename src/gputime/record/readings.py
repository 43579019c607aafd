"""Samples utilisation, memory, clocks and power from outside the program, into a stream of its own."""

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
        with open(
            self._streams / f"{self._driver}-{os.getpid()}{framing.SUFFIX}", "xb", opener=private_opener
        ) as file:
            writer = framing.StreamWriter(
                file, self._driver, "Sample", ["time_ns", "uuid", *driver.READINGS], gpus
            )
            while True:
                writer.write(
                    [time.monotonic_ns(), position, *driver.read(gpu)]
                    for position, gpu in enumerate(gpus.values(), 1)
                )
                if self._stopping.wait(_PERIOD_S):
                    return
