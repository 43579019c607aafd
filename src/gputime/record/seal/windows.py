"""When a process's recording was on."""

import numpy as np

from gputime.capture.clocks import Clocks
from gputime.capture.schema import Recording
from gputime.capture.stream import Rows, Stream
from gputime.capture.stretches import Stretches

_NEVER = 1 << 62
# CUDA's records stay on for longer than this into a pause: see collector/cuda/record_switch.cpp.
_SEEN_NS = 200_000_000


def _edges(stream: Stream, recording: Recording, clocks: Clocks) -> Rows:
    """Many programs call cudaProfilerStop just before they end, and that is no pause."""
    edges = stream.table("Edge")
    if len(edges) != 1 or edges["on"][0] or stream.api != "cuda" or recording.ran_on or not stream.finished:
        return edges
    stop_ns = int(edges["time_ns"][0]) - recording.start_monotonic_ns
    if stop_ns < 0 or clocks.last_ns - stop_ns > _SEEN_NS:
        return edges
    batches = (rows for table in ("Launch", "Copy") for rows in stream.batches(table))
    begun = (((rows["start_ns"] > 0) & (clocks.host(rows["start_ns"]) < stop_ns)).all() for rows in batches)
    return edges[:0] if all(begun) else edges


class Windows:
    def __init__(self, stream: Stream, recording: Recording, clocks: Clocks) -> None:
        self.listed: list[list[int]] | None = None
        self.cpu_ns: int | None = None
        # Other threads may launch while profile() gets ready, and while it ends.
        self.kept = (
            Stretches(np.array([0]), np.array([recording.wall_ns or _NEVER])) if recording.block else None
        )
        if len(edges := _edges(stream, recording, clocks)) == 0:
            return
        times = np.maximum(edges["time_ns"].astype(np.int64) - recording.start_monotonic_ns, 0)
        # A first row that says "on" is of a stream that began after a pause.
        on = np.append(not edges["on"][0], edges["on"] != 0)
        starts, stops = np.append(0, times)[on], np.append(times, _NEVER)[on]
        starts, stops = starts[stops > starts], stops[stops > starts]
        self.kept = Stretches(starts, stops)
        self.listed = np.column_stack(
            [starts, np.where(stops == _NEVER, np.maximum(starts, clocks.last_ns), stops)]
        ).tolist()
        if not on[-1] and (edges["cpu_ns"] >= 0).all() and not recording.block:
            self.cpu_ns = int(np.diff(edges["cpu_ns"], prepend=0)[on[:-1]].sum())
