"""What the samples of a GPU's counters say about the work that they cover."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.activity import Work
from gputime.analysis.results import Sampled, SampledDevice
from gputime.analysis.span import Span
from gputime.capture.schema import TABLES
from gputime.capture.store import Store

# The clocks of samples and of the trace agree to well within this.
_MARGIN_NS = 50_000
# Making a context and loading code run a few kernels that no trace shows.
_FOREIGN_NS, _FOREIGN_SHARE = 5_000_000, 0.05
_COLUMNS = [name for name in TABLES["counter_samples"] if name != "device"]
_LONG_LAUNCHES = """
    SELECT mangled_name, start_ns, start_ns + gpu_ns AS stop_ns FROM kernels
    WHERE device = $device AND gpu_ns >= $shortest_ns ORDER BY start_ns
"""

Chosen = NDArray[Any]  # samples, as a mask or as positions


def _ratio(part: float, whole: float) -> float | None:
    """Null where a chip could not sample it."""
    return part / whole if whole > 0 and np.isfinite(part) else None


def _whole(value: float) -> int | None:
    return round(value) if np.isfinite(value) else None


class CounterSamples:
    def __init__(self, store: Store, device: str, work: Work, span: Span) -> None:
        self._store, self._device, self._work, self._span = store, device, work, span
        source = store.near(device, "counter_samples")
        query = f"SELECT {', '.join(_COLUMNS)} FROM {source} WHERE device = $device ORDER BY start_ns"
        found = store.database.execute(query, {"device": device}).fetchnumpy()
        starts, stops = (np.asarray(found.pop(name), np.int64) for name in ("start_ns", "end_ns"))
        # A sample that reaches into a pause may hold work that was not recorded.
        kept = (span.within(starts, stops) == stops - starts) & (stops > 0)
        self._starts, self._stops = starts[kept], stops[kept]
        row = {
            name: np.ma.filled(np.ma.asarray(column).astype(float), np.nan)[kept]
            for name, column in found.items()
        }
        self._clock_ghz = row["sm_clock_mhz"] / 1000
        active = row["sm_activity"] * row["cycles"]
        # Each of these adds up over samples.
        self._sums = {
            **{name: row[name] for name in ("cycles", "instructions", "dram_read_bytes", "dram_write_bytes")},
            "active": active,
            "most_active": row["sm_activity_most"] * row["cycles"],
            "occupied": np.where(active > 0, row["achieved_occupancy"] * active, 0),
            "issued": np.where(active > 0, row["ipc"] * active, 0),
            "tensor": row["tensor_use"] * row["cycles"],
            "dram_ns": row["dram_use"] * (self._stops - self._starts),
        }

    def _sum(self, name: str, chosen: Chosen) -> float:
        return float(self._sums[name][chosen].sum())

    def _figures(self, chosen: Chosen, elapsed_cycles: float, busy_ns: int) -> Sampled:
        active = self._sum("active", chosen)
        return Sampled(
            samples=len(self._starts[chosen]),
            sampled_ns=busy_ns,
            elapsed_cycles=_whole(elapsed_cycles),
            active_cycles=_whole(active),
            sm_activity=_ratio(active, elapsed_cycles),
            achieved_occupancy=_ratio(self._sum("occupied", chosen), active),
            instructions=_whole(self._sum("instructions", chosen)),
            ipc=_ratio(self._sum("issued", chosen), active),
            tensor_use=_ratio(self._sum("tensor", chosen), elapsed_cycles),
            dram_read_bytes=_whole(self._sum("dram_read_bytes", chosen)),
            dram_write_bytes=_whole(self._sum("dram_write_bytes", chosen)),
            dram_use=_ratio(self._sum("dram_ns", chosen), busy_ns),
        )

    def of_device(self) -> SampledDevice | None:
        """None if the samples cover none of the work."""
        work, edges = self._work, (self._starts, self._stops)
        kernel_ns, busy_ns = work.kernels.within(*edges), int(work.busy.within(*edges).sum())
        near = work.busy.within(self._starts - _MARGIN_NS, self._stops + _MARGIN_NS) > 0
        if busy_ns == 0 or (kernel_ns.any() and not self._sum("active", near) > 0):
            return None
        kernel_cycles = float(np.nansum(kernel_ns * self._clock_ghz))
        # The driver does some copies and memsets with kernels of its own, which only the counters see.
        elapsed = max(kernel_cycles, self._sum("most_active", near))
        foreign_ns = float(np.nansum((self._sums["most_active"] / self._clock_ghz)[~near]))
        return SampledDevice(
            **vars(self._figures(near, elapsed, busy_ns)),
            coverage=min(busy_ns / work.busy.total_ns, 1),
            kernel_coverage=min(int(kernel_ns.sum()) / work.kernels.total_ns, 1)
            if work.kernels.total_ns
            else 1,
            sm_clock_mhz=_ratio(1000 * kernel_cycles, int(kernel_ns.sum())),
            foreign_work=foreign_ns > max(_FOREIGN_NS, _FOREIGN_SHARE * busy_ns),
            over_time=self._over_time(),
        )

    def _over_time(self) -> dict[str, list[float | None]]:
        edges, times = self._span.bucket_edges(), np.column_stack([self._starts, self._stops]).ravel()

        def by_bucket(values: NDArray[Any]) -> list[float]:
            after = np.cumsum(values)
            shares = np.diff(np.interp(edges, times, np.column_stack([after - values, after]).ravel()))
            return list(np.maximum(shares, 0).tolist())

        sums = {name: by_bucket(values) for name, values in self._sums.items()}
        sums["ns"] = by_bucket(self._stops - self._starts)
        ratios = {
            "sm_activity": ("active", "cycles"),
            "achieved_occupancy": ("occupied", "active"),
            "ipc": ("issued", "active"),
            "tensor_use": ("tensor", "cycles"),
            "dram_use": ("dram_ns", "ns"),
        }
        return {
            name: [
                _ratio(part, whole * (whole >= 1))
                for part, whole in zip(sums[over], sums[under], strict=True)
            ]
            for name, (over, under) in ratios.items()
        }

    def of_kernels(self) -> dict[str, Sampled]:
        """By mangled name, from the samples in which one launch ran throughout, and nothing else."""
        if len(self._starts) == 0:
            return {}
        lengths, starts, stops = (
            self._stops - self._starts,
            self._starts - _MARGIN_NS,
            self._stops + _MARGIN_NS,
        )
        if self._work.longest_ns < lengths.min() and not self._store.stretch:
            return {}
        parameters = {"device": self._device, "shortest_ns": int(lengths.min())}
        launches = self._store.database.execute(_LONG_LAUNCHES, parameters).fetchnumpy()
        if len(launches["start_ns"]) == 0:
            return {}
        # Of the launches that began before a sample, only the one that ends last can hold it alone.
        stop_ns = np.asarray(launches["stop_ns"])
        leads = np.flatnonzero(stop_ns == np.maximum.accumulate(stop_ns))
        begun = np.searchsorted(launches["start_ns"][leads], starts, "right")
        latest = leads[begun - 1]
        others = self._work.several_kernels.within(starts, stops) + self._work.copies.within(starts, stops)
        inside = np.flatnonzero((begun > 0) & (stop_ns[latest] >= stops) & (others == 0))
        symbols, kernel = np.unique(np.asarray(launches["mangled_name"])[latest[inside]], return_inverse=True)
        groups = np.split(inside[np.argsort(kernel, kind="stable")], np.cumsum(np.bincount(kernel)))
        return {
            symbol: self._figures(chosen, self._sum("cycles", chosen), int(lengths[chosen].sum()))
            for symbol, chosen in zip(symbols.tolist(), groups, strict=False)
        }
