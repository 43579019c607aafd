"""The log that NVIDIA's drivers once wrote for CUDA_PROFILE=1."""

from typing import BinaryIO, NamedTuple

from gputime.capture.parquet import identifier, quoted
from gputime.capture.schema import Context, Process
from gputime.capture.store import Store
from gputime.log.request import CSV, LogRequest, in_opencl_words
from gputime.vendors.nvidia.metrics import NAMED
from gputime.views.rows import copy_out, inert
from gputime.views.terminal import printable

_COPY = """
    CASE WHEN direction IN ('memset', 'map', 'unmap') THEN direction ELSE concat(
        'memcpy',
        CASE WHEN direction <> 'unknown' THEN concat(
            if(from_array, 'A', upper(direction[1])), 'to',
            if(to_array, 'A', upper(split_part(direction, ' to ', 2)[1]))
        ) END,
        if(asynchronous, 'async', '')
    ) END
"""
_DIRECTIONS = "['host to device', 'device to host', 'device to device', 'host to host']"


class _Column(NamedTuple):
    name: str
    values: list[str]  # in SQL; several are the X, Y and Z of a size
    option: str | None = None  # that asks for it; by default its name. Empty for one that is always there.


def _microseconds(ns: str) -> str:
    return f"({ns})::DECIMAL(18, 0) * 0.001"


def _counter(name: str) -> _Column:
    kind = "DECIMAL(38, 0)" if NAMED[name].unit in ("count", "cycles", "bytes", "ns") else "DECIMAL(38, 3)"
    return _Column(name, [f"{identifier(f'metric {name}')}::{kind}"])


def _columns(request: LogRequest, start_ns: int) -> list[_Column]:
    grid = ["grid_x", "grid_y", "grid_z"]
    columns = [
        _Column("timestamp", [_microseconds("start_ns")]),
        _Column("gpustarttimestamp", [f"lower(hex({start_ns} + start_ns))"]),
        _Column("gpuendtimestamp", [f"lower(hex({start_ns} + start_ns + gpu_ns))"]),
        _Column("method", ["method"], ""),
        _Column("gputime", [_microseconds("gpu_ns")], ""),
        _Column("cputime", [_microseconds("cpu_ns")], ""),
        _Column("gridsize", grid, "gridsize3d")
        if "gridsize3d" in request.config
        else _Column("gridsize", grid[:2]),
        _Column("threadblocksize", ["block_x", "block_y", "block_z"]),
        _Column("dynsmemperblock", ["dynamic_shared_bytes"]),
        _Column("stasmemperblock", ["static_shared_bytes"]),
        _Column("regperthread", ["registers"]),
        _Column("occupancy", ["occupancy::DECIMAL(4, 3)"], ""),
        _Column("streamid", ["stream"]),
        _Column("cacheconfigexecuted", ["cache_executed"]),
        _Column("cacheconfigrequested", ["cache_requested"]),
        *map(_counter, request.counters),
        _Column("memtransfersize", ["bytes"]),
        _Column("memtransferdir", [f"list_position({_DIRECTIONS}, direction) - 1"]),
        _Column("memtransferhostmemtype", ["list_position(['pageable', 'pinned'], host_memory) - 1"]),
    ]
    return [
        column
        for column in columns
        if column.option == "" or (column.option or column.name) in request.config
    ]


class Log:
    """That of one context."""

    def __init__(self, store: Store, process: Process, context: Context, request: LogRequest) -> None:
        self._store, self._process, self._context, self._request = store, process, context, request
        self._is_csv = CSV in request.config
        self._columns = [
            column._replace(name=in_opencl_words(column.name))
            if process.api == "opencl" and column.name not in NAMED
            else column
            for column in _columns(request, int(store.recording.start_realtime_ns))
        ]

    def write_header(self, out: BinaryIO) -> None:
        api, context = self._process.api.upper(), self._context
        names = [
            column.name + axis
            for column in self._columns
            for axis in ("XYZ"[: len(column.values)] if len(column.values) > 1 else [""])
        ]
        lines = [
            f"# {api}_PROFILE_LOG_VERSION 2.0",
            f"# {api}_DEVICE {context.ordinal} {self._store.devices[context.device].name}",
            f"# {api}_CONTEXT {context.id or context.ordinal + 1}",
            *[f"# {api}_PROFILE_CSV 1"] * self._is_csv,
            f"# TIMESTAMPFACTOR {self._store.recording.start_realtime_ns:x}",
            ",".join(names),
            *(
                f"NV_Warning: Ignoring the invalid profiler config option: {name.replace(',', ' ')}"
                for name in self._request.invalid
            ),
        ]
        out.write("".join(f"{printable(line)}\n" for line in lines).encode())

    def _line(self) -> str:
        if self._is_csv:
            fields = ", ',', ".join(value for column in self._columns for value in column.values)
            return f"rtrim(concat({fields}), ',')"
        pairs = (
            f"'{column.name}=[ ' || "
            + " || ', ' || ".join(f"({value})" for value in column.values)
            + " || ' ] '"
            for column in self._columns
        )
        return f"concat({', '.join(pairs)})"

    def write_rows(self, out: BinaryIO) -> None:
        context, counters = self._context, self._request.counters
        own = f"process = {quoted(self._process.key)} AND "
        own += f"device = {quoted(context.device)}" if context.id is None else f"context = {int(context.id)}"
        method = inert("translate(mangled_name, ',' || chr(34), ';_')")  # CSV is unquoted
        launches = (
            f"launches JOIN (SELECT *, {method} AS method FROM shapes WHERE {own}) USING (process, shape)"
        )
        if counters:
            values = ", ".join(
                f"first(value) FILTER (name = '{name}') AS {identifier(f'metric {name}')}"
                for name in counters
            )
            launches += (
                f" LEFT JOIN (SELECT process, call, {values} FROM metrics GROUP BY ALL) USING (process, call)"
            )
        work = f"FROM {launches} UNION ALL BY NAME SELECT *, {inert(_COPY)} AS method FROM copies WHERE {own}"
        query = f"(SELECT {self._line()} FROM ({work}) ORDER BY start_ns)"
        copy_out(self._store.database, query, "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''", out)
        out.flush()


def write_logs(store: Store, request: LogRequest, out: BinaryIO) -> None:
    """Those of all contexts, one after another."""
    for process in store.processes:
        by_device = [Context(None, ordinal, device.key) for ordinal, device in enumerate(process.devices)]
        for context in process.contexts or by_device:
            log = Log(store, process, context, request)
            log.write_header(out)
            log.write_rows(out)
