"""Seals the stream of one process."""

import os
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.clocks import Clocks
from gputime.capture.parquet import NULL, Columns, Labels, TableWriter
from gputime.capture.schema import Process, Recording
from gputime.capture.stream import Rows, Stream, optional
from gputime.limits import require_memory_for
from gputime.record.ranks import job_in
from gputime.record.seal.allocations import allocation_columns
from gputime.record.seal.calls import HostCalls
from gputime.record.seal.devices import Devices
from gputime.record.seal.errors import errors_of
from gputime.record.seal.measurements import Measurements
from gputime.record.seal.origins import Origins
from gputime.record.seal.shapes import shape_columns
from gputime.record.seal.windows import Windows
from gputime.vendors.calls import memory_pool
from gputime.vendors.nvidia.refusals import explained
from gputime.vendors.nvidia.tallies import short_name
from gputime.vendors.symbols import demangled

_UNKNOWN_PYTHON = (
    "Callers have no lines of Python {}: gputime reads those of 3.8 to 3.14, built with the GIL."
)


def seal_process(
    key: str, stream: Stream, writer: TableWriter, recording: Recording, origins: Origins
) -> Process:
    require_memory_for(stream.count("Launch") + stream.count("Copy"))
    strings = stream.strings
    clocks = Clocks(stream.table("Clock"), recording.start_monotonic_ns)
    shapes = stream.table("Shape")
    devices = Devices(stream)
    windows = Windows(stream, recording, clocks)
    calls = HostCalls(stream, clocks, writer, origins, windows.kept)
    measurements = Measurements(stream)
    untimed: Counter[str] = Counter()

    writer.write("shapes", shape_columns(stream, shapes, devices))
    for rows in stream.batches("Launch"):
        rows, lost = _split_timed(calls.kept_of(rows, clocks))
        measurements.note(rows)
        for name, times in zip(*np.unique(shapes["name"][lost["shape"]], return_counts=True), strict=True):
            untimed[demangled(strings[name])] += int(times)
        start_ns = clocks.devices(rows["start_ns"], shapes["device"][rows["shape"]])
        timing = _timing(rows, calls)
        if stream.api == "cuda" and not recording.timed:
            timing["gpu_ns"] = np.full(len(rows), NULL)
        timing["cpu_ns"][measurements.ran_alone(rows["call"])] = NULL  # its call waited for it
        writer.write("launches", {"start_ns": start_ns, "shape": rows["shape"], **timing})
    measurements.write(writer, recording)
    for rows in stream.batches("Copy"):
        rows, lost = _split_timed(calls.kept_of(measurements.without_profilers(rows), clocks))
        untimed += Counter(copy=len(lost))
        columns: Columns = {
            "start_ns": clocks.devices(rows["start_ns"], rows["device"]),
            "direction": Labels(rows["direction"], strings),
            "host_memory": Labels(rows["host_memory"], strings),
            "bytes": rows["bytes"],
            "device": devices.labels(rows["device"]),
            **optional(rows, "context", "asynchronous", "from_array", "to_array"),
        }
        writer.write("copies", {**columns, **_timing(rows, calls)})
    memory = measurements.without_profilers(stream.table("Memory"))
    writer.write("allocations", allocation_columns(stream, memory, clocks, devices, calls.granting_access))

    notes = [(strings[key], strings[value]) for key, value in stream.table("Note").tolist()]
    failures = [value for key, value in notes if key == "failure"]
    if stream.write_errno:
        failures.append(
            f"Process {stream.pid} could not write its records: {os.strerror(stream.write_errno)}. Free "
            "some space, or give -o another disk."
        )
    return Process(
        key=key,
        api=stream.api,
        pid=stream.pid,
        end_ns=clocks.last_ns,
        finished=stream.finished,
        dropped=stream.dropped + origins.dropped,
        failures=failures,
        untimed=dict(untimed),
        shares_calls=calls.shared,
        memory_pool=memory_pool([value for key, value in notes if key == "library"]),
        versions={key: value for key, value in notes if key in ("cupti", "driver")},
        devices=list(devices.by_id.values()),
        errors=errors_of(stream, calls.failed, clocks),
        passes=measurements.passes,
        unmeasured={
            strings[name]: explained(strings[reason]) for name, reason in stream.table("Unmeasured").tolist()
        },
        implausible=measurements.implausible,
        tallied=list(dict.fromkeys(short_name(value) for key, value in notes if key == "tallied")),
        contexts=devices.contexts,
        windows=windows.listed,
        rank=job.rank if (job := job_in(dict(notes))) else None,
        windows_cpu_ns=windows.cpu_ns,
        remarks=origins.remarks
        + [_UNKNOWN_PYTHON.format(value) for key, value in notes if key == "unknown python"],
    )


def unreadable_process(key: str) -> Process:
    api, pid, *_ = key.split("-")
    failure = f"Process {pid} saved nothing: the disk was full, or it was killed as it began to use the GPU."
    return Process(key, api, int(pid), 0, False, 0, [failure], {}, False, None, {}, [], [])


def _split_timed(rows: Rows) -> tuple[Rows, Rows]:
    """The rows that have times, in order of time, and those that have none."""
    start, end = rows["start_ns"], rows["end_ns"]
    timed = (start > 0) & (end >= start)
    kept = np.flatnonzero(timed)
    return rows.take(kept[np.argsort(start[kept], kind="stable")]), rows[~timed]


def _timing(rows: Rows, calls: HostCalls) -> dict[str, NDArray[Any]]:
    return {
        "gpu_ns": rows["end_ns"] - rows["start_ns"],
        **calls.passed_on(rows["call"]),
        "stream": rows["stream"],
        "call": rows["call"],
    }
