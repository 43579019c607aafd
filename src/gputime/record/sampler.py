"""Samples the GPUs from outside the program, into a stream of its own."""

import os
import threading
import time
from pathlib import Path

from gputime.capture import framing
from gputime.capture.folder import private_opener

API = "nvml"
# NVML's own figures change no faster.
_PERIOD_S = 0.1
# NVML can take seconds to start on a machine with many idle GPUs; the report does not wait for it.
_STOP_WAIT_S = 1.0


class Sampler:
    def __init__(self, streams: Path) -> None:
        self._streams = streams
        self._stopping = threading.Event()
        self.warning: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_STOP_WAIT_S)

    def _run(self) -> None:
        try:
            # Starting NVML wakes every GPU, so wait until the program wants one.
            while not any(self._streams.glob(f"*{framing.SUFFIX}")):
                if self._stopping.wait(_PERIOD_S):
                    return
            self._sample()
        except OSError as error:
            self.warning = f"The samples of utilisation, clocks and power end early: {error.strerror}."

    def _sample(self) -> None:
        from gputime.vendors.nvidia import nvml

        gpus = nvml.gpus()
        if not gpus or self._stopping.is_set():
            return
        with open(
            self._streams / f"{API}-{os.getpid()}{framing.SUFFIX}", "xb", opener=private_opener
        ) as file:
            writer = framing.StreamWriter(file, API, "Sample", ["time_ns", "uuid", *nvml.READINGS], gpus)
            while True:
                writer.write(
                    {"time_ns": time.monotonic_ns(), "uuid": position, **nvml.read(gpu)}
                    for position, gpu in enumerate(gpus.values(), 1)
                )
                if self._stopping.wait(_PERIOD_S):
                    return
