"""Writes a source's calls, ranges and allocations, and makes `origins` of the calls that start work."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.parquet import TableWriter, quoted
from gputime.capture.stream import Rows
from gputime.capture.tables import table_from
from gputime.record.seal.ranges import Ranges
from gputime.rocprof.staging import Source, Staging
from gputime.vendors.calls import STARTING_KINDS, kind_of

# These only read state, and are most of a framework's calls. The collector leaves CUDA's out too.
_CHATTY = re.compile(r"Get|Query|IsCapturing|Peek|SetDevice|Occupancy|CallConfiguration")
_CALLS = """
    CREATE OR REPLACE TEMP TABLE called AS
    SELECT start - {zero_ns} AS start_ns, stop - start AS cpu_ns, name, kind, thread, call,
           NULL::INTEGER AS range_id
    FROM host_calls JOIN kinds USING (name) WHERE source = {source} ORDER BY start
"""
_MARKERS = """
    SELECT start, stop, thread, dense_rank() OVER (ORDER BY coalesce(name, '')) AS label
    FROM markers WHERE source = {source} AND stop > start ORDER BY start, stop DESC
"""
_LABELS = (
    "SELECT DISTINCT coalesce(name, '') FROM markers WHERE source = {source} AND stop > start ORDER BY 1"
)
_ORIGINS = f"""
    CREATE OR REPLACE TEMP TABLE origins AS
    SELECT call, max(cpu_ns) // any_value(started) AS cpu_ns, any_value(range_id) AS range_id,
           any_value(started) AS started
    FROM called JOIN (
        SELECT call, count(*) AS started
        FROM (SELECT source, call FROM launched UNION ALL SELECT source, call FROM transfers)
        WHERE source = {{source}} GROUP BY call
    ) USING (call) WHERE kind IN {STARTING_KINDS} GROUP BY call
"""
_ALLOCATIONS = """
    SELECT stop - {zero_ns} AS start_ns, if(lead(frees) OVER same, lead(start) OVER same - {zero_ns},
           NULL) AS end_ns,
           bytes, {device} AS device, if(device IS NULL, 'pinned', 'device') AS kind
    FROM memory WHERE source = {source} WINDOW same AS (PARTITION BY address ORDER BY start)
    QUALIFY NOT frees ORDER BY start_ns
"""


def device_named(source: Source, agent: str) -> str:
    """SQL for the key of an agent that is a GPU, and else null."""
    cases = " ".join(
        f"WHEN {quoted(label)} THEN {quoted(device.key)}" for label, device in source.agents.items()
    )
    return f"CASE {agent} {cases} END" if cases else "NULL"


def _rows(**columns: NDArray[Any]) -> Rows:
    return np.rec.fromarrays(list(columns.values()), [(name, "<i8") for name in columns])


def _add_ranges(staging: Staging, source: Source, zero_ns: int, writer: TableWriter) -> None:
    starts, stops, threads, labels = (
        staging.database.execute(_MARKERS.format(source=source.number)).fetchnumpy().values()
    )
    if len(starts) == 0:
        return
    ids = np.arange(len(starts))
    openings = _rows(time_ns=starts, range=ids, name=labels, domain=ids * 0, thread=threads, pushed=ids >= 0)
    strings = ["", *(name for (name,) in staging.rows(_LABELS.format(source=source.number)))]
    ranges = Ranges(openings, _rows(time_ns=stops, range=ids), strings, zero_ns, set())
    rows, times, callers = (
        staging.database.execute("SELECT rowid, start_ns, thread FROM called").fetchnumpy().values()
    )
    staging.database.register("placed", {"position": rows, "scope": ranges.scopes_at(times, callers, set())})
    staging.rows(
        "UPDATE called SET range_id = scope FROM placed WHERE called.rowid = position AND scope >= 0"
    )
    ranges.write(writer)


def write_host(staging: Staging, source: Source, zero_ns: int, writer: TableWriter) -> None:
    asked = {"source": source.number, "zero_ns": zero_ns}
    names = [
        name
        for (name,) in staging.rows(f"SELECT DISTINCT name FROM host_calls WHERE source = {source.number}")
    ]
    names = [name for name in names if name and not _CHATTY.search(name)]
    table_from(
        staging.database,
        "kinds",
        {"name": "VARCHAR", "kind": "VARCHAR"},
        [{"name": names, "kind": list(map(kind_of, names))}],
    )
    staging.rows(_CALLS.format(**asked))
    _add_ranges(staging, source, zero_ns, writer)
    writer.write_query("calls", "FROM called")
    writer.write_query("allocations", _ALLOCATIONS.format(**asked, device=device_named(source, "agent")))
    staging.rows(_ORIGINS.format(**asked))
