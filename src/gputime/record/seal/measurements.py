"""Seals what a depth measured: counters become metrics, and tallies get their launches' shapes."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.parquet import NULL, Columns, Labels, TableWriter
from gputime.capture.schema import Recording
from gputime.capture.stream import Rows, Stream
from gputime.vendors.nvidia.formulas import TIME, evaluate
from gputime.vendors.nvidia.metrics import DEFAULT, NAMED, metric
from gputime.vendors.nvidia.tallies import short_name
from gputime.vendors.symbols import matches

# Counters start and stop a few cycles apart, so a share can pass the whole by a little.
_SLACK = 1.05


def _most(name: str) -> float:
    if metric(name).unit == "fraction":
        return 1
    return 100 if re.search(r"hit_rate|pct_of_peak", name) else np.inf


class Measurements:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._measured = np.sort(stream.table("Measured"), order="call")
        self.passes = int(self._measured["passes"].max(initial=0)) if stream.count("Metric") else 0
        self.implausible: list[str] = []
        count = len(self._measured)
        self._shapes, self._gpu_ns = np.full(count, -1), np.zeros(count)
        self._counted: dict[str, NDArray[Any]] = {}
        for rows in stream.batches("Metric") if self.passes else ():
            positions, found = self._find(rows["call"])
            for name in np.unique(rows["name"]).tolist():
                named = found & (rows["name"] == name)
                column = self._counted.setdefault(stream.strings[name], np.full(count, np.nan))
                column[positions[named]] = rows["value"][named]

    def _find(self, calls: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        if len(self._measured) == 0:
            return np.zeros(len(calls), np.intp), np.zeros(len(calls), bool)
        positions = np.minimum(np.searchsorted(self._measured["call"], calls), len(self._measured) - 1)
        return positions, self._measured["call"][positions] == calls

    def note(self, launches: Rows) -> None:
        """Takes the shapes and times of those that were measured."""
        positions, found = self._find(launches["call"])
        self._shapes[positions[found]] = launches["shape"][found]
        self._gpu_ns[positions[found]] = launches["end_ns"][found] - launches["start_ns"][found]

    def without_profilers(self, rows: Rows) -> Rows:
        """The copies or allocations that are the program's own."""
        return rows[~self.ran_alone(rows["call"])] if self.passes else rows

    def ran_alone(self, calls: NDArray[Any]) -> NDArray[np.bool_]:
        return self._find(calls)[1]

    def _write_tallies(self, writer: TableWriter, pattern: str | None) -> None:
        """Those of launches that a cut stream has lost are left out."""
        strings = self._stream.strings
        launched = np.unique(self._stream.table("Shape")["name"]).tolist() if pattern else []
        unwanted = {
            strings[name] for name in launched if not matches(re.compile(pattern or ""), strings[name])
        }
        for rows in self._stream.batches("Tally"):
            positions, found = self._find(rows["call"])
            shapes = np.append(self._shapes, NULL)[np.where(found, positions, -1)]
            kept = (rows["call"] == 0) | (shapes != NULL)
            kept &= ~Labels(rows["function"], strings).is_one_of(unwanted)
            rows = rows[kept]
            names, name_positions = Labels(rows["name"], strings).compact()
            columns: Columns = {
                "shape": shapes[kept],
                "cubin": rows["binary"],
                "function": Labels(rows["function"], strings),
                "address": rows["offset"],
                "name": Labels(name_positions, [short_name(name) for name in names]),
                "value": rows["value"],
            }
            writer.write("tallies", columns)

    def write(self, writer: TableWriter, recording: Recording) -> None:
        self._write_tallies(writer, recording.kernel)
        if len(self._measured) == 0:
            return
        kept = self._shapes >= 0
        writer.write("measured", {"call": self._measured["call"][kept]})
        # Some ran alone for nothing: the profiler was running anyway, or their samples were lost.
        kept &= np.isfinite(self._counted.get("dram_peak_bytes_per_s", np.nan))
        if recording.drops_cold:
            left = np.flatnonzero(kept)
            _, firsts, counts = np.unique(
                self._measured["series"][left], return_index=True, return_counts=True
            )
            kept[left[firsts[counts > 1]]] = False
        names = list(dict.fromkeys([*DEFAULT, *recording.metrics]))
        with np.errstate(all="ignore"):
            counted = self._for_the_launch_alone()
            values = np.array([self._values(name, counted, kept) for name in names]).T
        launches, metrics = np.nonzero(np.isfinite(values))
        columns = {"call": self._measured["call"][launches], "shape": self._shapes[launches]}
        writer.write(
            "metrics", {**columns, "name": Labels(metrics, names), "value": values[launches, metrics]}
        )

    def _for_the_launch_alone(self) -> dict[str, NDArray[Any]]:
        """OpenCL's samples reach past the launch on both sides. Only the clocks count on there."""
        if "sampled_ns" not in self._counted:
            return self._counted
        share = self._gpu_ns / self._counted["sampled_ns"]
        scaled = {name: value * share for name, value in self._counted.items() if "elapsed" in name}
        return {**self._counted, **scaled, TIME: self._gpu_ns}

    def _values(self, name: str, counted: dict[str, NDArray[Any]], kept: NDArray[np.bool_]) -> NDArray[Any]:
        values = evaluate(NAMED[name].formula, counted) if name in NAMED else counted.get(name)
        values = np.where(kept, np.nan if values is None else values, np.nan)
        too_high = np.isfinite(values) & (values > _SLACK * _most(name))
        self.implausible += [name] if too_high.any() else []
        return np.where(np.isfinite(values) & ~too_high, np.minimum(values, _most(name)), np.nan)
