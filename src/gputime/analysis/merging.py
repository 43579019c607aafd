"""One summary from those of a job's hosts."""

import dataclasses
import heapq
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.activity import timing_of
from gputime.analysis.cycles import add_cycles, sampling_warnings
from gputime.analysis.findings import Blame, findings_of
from gputime.analysis.gaps import dropped_records, gaps_of
from gputime.analysis.kernels import MOST_SHAPES
from gputime.analysis.names import short_names
from gputime.analysis.ranks import absent, judged, remarks_on_ranks
from gputime.analysis.results import Kernel, Summary, Totals
from gputime.analysis.summary import errors_of, figures_of
from gputime.capture.members import total
from gputime.capture.store import Store

# Medians do not add up, so hosts count their launches in bins of 0.2%, and give the shortest of each.
_BINS = """
    SELECT kernel, floor(500 * ln(greatest(gpu_ns, 1)))::INTEGER AS bin, count(*), min(gpu_ns)
    FROM launches JOIN numbered USING (process, shape) GROUP BY ALL ORDER BY kernel
"""
_SUMMED = ("cpu_ns", "gpu_busy_ns", "peak_device_bytes", "gpu_ns", "launches", "wait_ns")
_OF_A_SHAPE = (
    *("registers", "scalar_registers", "shared_bytes", "local_bytes"),
    *("occupancy", "occupancy_limiter", "occupancy_advice"),
)

Row = TypeVar("Row")
Bins = NDArray[np.int64]  # three rows: the bin, its launches and its shortest


class Part(NamedTuple):
    summary: Summary
    bins: dict[str, Bins]  # by mangled name


def part_of(store: Store) -> Part:
    summary = figures_of(store, timing_of(store), is_whole=False)
    of_the_job = {
        *gaps_of(store),
        *absent(store),
        *sampling_warnings(summary.timed_devices, store.recording, True),
    }
    summary.warnings = [warning for warning in summary.warnings if warning not in of_the_job]
    kernels, *columns = store.database.execute(_BINS).fetchnumpy().values()
    symbols = dict(store.rows("SELECT DISTINCT kernel, mangled_name FROM numbered"))
    numbers, firsts = np.unique(kernels, return_index=True)
    split = np.split(np.array(columns, np.int64), firsts[1:], axis=1)
    return Part(
        summary, {symbols[number]: bins for number, bins in zip(numbers.tolist(), split, strict=False)}
    )


def _added_bins(*several: Bins) -> Bins:
    bins = np.concatenate(several, axis=1)
    bins = bins[:, np.lexsort((bins[2], bins[0]))]
    numbers, firsts = np.unique(bins[0], return_index=True)
    return np.array([numbers, np.add.reduceat(bins[1], firsts), bins[2][firsts]])


def _add(into: Any, other: Any, names: Iterable[str]) -> None:
    for name in names:
        setattr(into, name, total([getattr(into, name), getattr(other, name)]))


def _added_rows(rows: Iterable[Row], key: Callable[[Row], Hashable], time: str) -> list[Row]:
    """Whole numbers add up. The slowest comes first."""
    merged: dict[Hashable, Any] = {}
    for row in rows:
        if (first := merged.setdefault(key(row), row)) is not row:
            _add(first, row, [name for name, value in vars(first).items() if isinstance(value, int)])
    return sorted(merged.values(), key=lambda row: -(getattr(row, time) or 0))


def _add_kernel(into: Kernel, other: Kernel) -> None:
    _add(into, other, ("calls", "gpu_ns", "cpu_ns", "shape_count"))
    into.min_ns, into.max_ns = (
        min(into.min_ns or 0, other.min_ns or 0),
        max(into.max_ns or 0, other.max_ns or 0),
    )
    into.shapes = heapq.nlargest(MOST_SHAPES, into.shapes + other.shapes, key=lambda one: one.gpu_ns or 0)
    for name in _OF_A_SHAPE if into.shapes[0] is other.shapes[0] else ():
        setattr(into, name, getattr(other, name))
    into.sampled = max(
        filter(None, [into.sampled, other.sampled]), key=lambda one: one.sampled_ns, default=None
    )


def _take_kernels(parts: Iterable[Part]) -> tuple[list[Kernel], list[Summary]]:
    """Each host's are added as it comes, and dropped."""
    kernels, bins, summaries = dict[str, Kernel](), dict[str, Bins](), []
    for summary, own in parts:
        for kernel in summary.kernels:
            symbol = kernel.mangled_name
            if kernels.setdefault(symbol, kernel) is not kernel:
                _add_kernel(kernels[symbol], kernel)
            bins[symbol] = _added_bins(own[symbol], bins.get(symbol, own[symbol][:, :0]))
        summaries.append(dataclasses.replace(summary, kernels=[]))
    names = short_names(kernel.full_name for kernel in kernels.values())
    for symbol, kernel in kernels.items():
        places = np.searchsorted(np.cumsum(bins[symbol][1]), [0.5 * kernel.calls, 0.95 * kernel.calls])
        kernel.name, (kernel.median_ns, kernel.p95_ns) = (
            names[kernel.full_name],
            bins[symbol][2][places].tolist(),
        )
    return sorted(kernels.values(), key=lambda one: (-(one.gpu_ns or 0), one.mangled_name)), summaries


def _totals(each: Sequence[Totals]) -> Totals:
    """The times of the host that took longest, so that clocks that disagree do not count."""
    sums: dict[str, Any] = {name: total(getattr(one, name) for one in each) for name in _SUMMED}
    longest = max(each, key=lambda one: one.wall_ns)
    return Totals(longest.wall_ns, longest.recorded_ns, None, **sums)


def merged(store: Store, parts: Iterable[Part], blame: Blame) -> Summary:
    """`store` is the whole job's, and none of its tables is read."""
    kernels, each = _take_kernels(parts)
    gaps, recording, memory = gaps_of(store), store.recording, each[0].memory

    def every(name: str) -> list[Any]:
        return [row for one in each for row in getattr(one, name)]

    for other in (one.memory for one in each[1:]):
        _add(
            memory,
            other,
            ("peak_pinned_bytes", "never_freed_bytes", "never_freed_allocations", "pooled_bytes"),
        )
        memory.pools = sorted({*memory.pools, *other.pools})
    known = {key: how for one in each for key, how in one.provenance.items() if how != "measured"}
    summary = dataclasses.replace(
        each[0],
        exit_code=recording.exit_code,
        signal=recording.signal,
        complete=not gaps,
        dropped=dropped_records(store),
        totals=_totals([one.totals for one in each]),
        devices=every("devices"),
        processes=every("processes"),
        provenance=each[0].provenance | known | dict.fromkeys(("median_ns", "p95_ns"), "estimated"),
        kernels=kernels,
        copies=_added_rows(every("copies"), lambda copy: copy.direction, "gpu_ns"),
        waits=_added_rows(every("waits"), lambda wait: wait.call, "cpu_ns"),
        errors=errors_of(store),
        ranges=_added_rows(every("ranges"), lambda one: (one.name, one.domain), "gpu_ns"),
        ranks=judged(every("ranks")),
    )
    for copy in summary.copies:
        copy.bytes_per_s = copy.bytes * 1e9 / copy.gpu_ns if copy.bytes is not None and copy.gpu_ns else None
    unsampled = sampling_warnings(summary.timed_devices, recording, True)
    summary.warnings = list(dict.fromkeys(gaps + every("warnings") + unsampled + remarks_on_ranks(store)))
    add_cycles(summary, recording.cpu_cycles)
    summary.findings = findings_of(summary, store, blame)
    return summary
