"""A device's figures over time, a piece at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.activity import Timing
from gputime.analysis.memory import changes_of
from gputime.analysis.windows import windows_of
from gputime.capture.parquet import quoted
from gputime.capture.store import Store
from gputime.capture.stretches import Times

_BUSY_STEPS = 2000
# A reading of the driver stands until the next, for at most this long.
READING_NS = 300_000_000


class Measure(NamedTuple):
    title: str
    unit: str
    known: str  # how, as in the summary's provenance
    is_level: bool = False  # whether its peak matters, and not its mean


class Series(NamedTuple):
    """In order of time."""

    device: str
    measure: Measure
    starts: Times
    stops: Times
    values: NDArray[np.float64]


BUSY = Measure("GPU busy", "fraction", "measured")
ALLOCATED = Measure("Memory allocated", "bytes", "measured", True)
_SAMPLED = {
    "counter_samples": {
        Measure("SM activity", "fraction", "sampled"): "sm_activity",
        Measure("Achieved occupancy", "fraction", "sampled"): "if(sm_activity = 0, 0, achieved_occupancy)",
        Measure("Tensor use", "fraction", "sampled"): "tensor_use",
        Measure("DRAM read", "bytes/s", "sampled"): "dram_read_bytes * 1e9 / nullif(end_ns - start_ns, 0)",
        Measure("DRAM write", "bytes/s", "sampled"): "dram_write_bytes * 1e9 / nullif(end_ns - start_ns, 0)",
    },
    f"(SELECT *, time_ns AS start_ns, time_ns + {READING_NS} AS end_ns FROM samples)": {
        Measure("Driver's utilisation", "fraction", "sampled"): "utilisation",
        Measure("Driver's memory", "bytes", "sampled", True): "memory_bytes",
        Measure("Power", "W", "sampled"): "power_w",
        Measure("SM clock", "MHz", "sampled"): "sm_clock_mhz",
    },
}


def _columns(store: Store, query: str) -> list[NDArray[Any]]:
    found = store.database.execute(query).fetchnumpy().values()
    return [np.ma.filled(column, np.nan) if column.dtype == float else np.asarray(column) for column in found]


def _sampled(store: Store, device: str) -> Iterator[Series]:
    for table, measures in _SAMPLED.items():
        source = f"(FROM {table} WHERE device = {quoted(device)})"
        figures = ", ".join(f"({sql})::DOUBLE" for sql in measures.values())
        for window in windows_of(store, source):
            starts, stops, *columns = _columns(
                store,
                f"SELECT greatest(start_ns, 0), end_ns, {figures} FROM {source} WHERE {window} "
                "AND end_ns > 0 ORDER BY start_ns",
            )
            stops[:-1] = np.minimum(stops[:-1], starts[1:])
            for measure, values in zip(measures, columns, strict=True):
                if (known := np.isfinite(values)).any():
                    yield Series(device, measure, starts[known], stops[known], values[known])


def _allocated(store: Store, device: str, end_ns: int) -> Iterator[Series]:
    source = f"(FROM {changes_of(store)} WHERE place = {quoted(device)})"
    times = levels = np.zeros(1, np.int64)
    for window in windows_of(store, source):
        query = f"SELECT start_ns, sum(bytes)::BIGINT FROM {source} WHERE {window} GROUP BY ALL ORDER BY 1"
        later, changes = _columns(store, query)
        if len(later):
            times, levels = (
                np.append(times[-1], np.maximum(later, 0)),
                np.cumsum(np.append(levels[-1], changes)),
            )
            yield Series(device, ALLOCATED, times[:-1], times[1:], levels[:-1].astype(float))
    if len(times) > 1:
        yield Series(device, ALLOCATED, times[-1:], np.maximum(times[-1:], end_ns), levels[-1:].astype(float))


def series_of(store: Store, end_ns: int) -> Iterator[Series]:
    for device in store.devices:
        yield from _allocated(store, device, end_ns)
        yield from _sampled(store, device)


def busy_series(timing: Timing) -> Iterator[Series]:
    edges = np.unique(
        np.linspace(timing.span.first_ns, timing.span.last_ns, _BUSY_STEPS + 1).astype(np.int64)
    )
    recorded_ns = np.diff(timing.span.before(edges))
    on = recorded_ns > 0
    for device, work in timing.works.items() if on.any() else ():
        yield Series(
            device,
            BUSY,
            edges[:-1][on],
            edges[1:][on],
            np.diff(work.busy.before(edges))[on] / recorded_ns[on],
        )


def coarser(series: Series, step_ns: int) -> Series:
    """With one value for those that begin in each step: their mean over time, or their peak."""
    steps = series.starts // step_ns
    lengths = np.maximum(series.stops - series.starts, 1)
    firsts = np.flatnonzero(np.append(True, (steps[1:] != steps[:-1]) | (lengths[1:] > step_ns)))
    values = (
        np.maximum.reduceat(series.values, firsts)
        if series.measure.is_level
        else np.add.reduceat(series.values * lengths, firsts) / np.add.reduceat(lengths, firsts)
    )
    return series._replace(
        starts=series.starts[firsts], stops=np.maximum.reduceat(series.stops, firsts), values=values
    )
