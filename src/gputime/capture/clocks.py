"""Puts a stream's clocks on the capture's axis: nanoseconds since the program started."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.stream import Rows

HOST = -1
# Each reading gives a lower bound on the offset; the largest within this time is nearly exact.
_WINDOW_NS = 1_000_000_000


class Clocks:
    def __init__(self, readings: Rows, start_monotonic_ns: int) -> None:
        self._start_ns = start_monotonic_ns
        self._fits = {
            int(device): _fit(readings[readings["device"] == device])
            for device in np.unique(readings["device"])
        }
        self.last_ns = int(readings["monotonic_ns"].max(initial=start_monotonic_ns)) - start_monotonic_ns

    def host(self, times: NDArray[Any]) -> NDArray[np.int64]:
        return self._convert(times, HOST)

    def devices(self, times: NDArray[Any], devices: NDArray[Any]) -> NDArray[np.int64]:
        converted = self.host(times)
        for device in self._fits.keys() - {HOST}:
            on_device = devices == device
            converted[on_device] = self._convert(times[on_device], device)
        return converted

    def _convert(self, times: NDArray[Any], device: int) -> NDArray[np.int64]:
        signed = times.astype(np.int64)
        if device not in self._fits:
            return signed - self._start_ns
        # Floats cannot hold a date in nanoseconds, so only differences pass through them.
        source, offset = self._fits[device]
        drift = np.interp(signed - source[0], source - source[0], offset - offset[0])
        converted: NDArray[np.int64] = signed + (int(offset[0]) - self._start_ns) + drift.astype(np.int64)
        return converted


def _fit(readings: Rows) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Times on the source clock, and its offset to the monotonic clock at each."""
    monotonic, source = readings["monotonic_ns"].astype(np.int64), readings["source_ns"].astype(np.int64)
    offset = monotonic - source
    window = (monotonic - monotonic.min()) // _WINDOW_NS
    order = np.lexsort((-offset, window))
    best = order[np.unique(window[order], return_index=True)[1]]
    best = best[np.argsort(source[best])]
    return source[best], offset[best]
