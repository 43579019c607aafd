"""Turns the staged sources of one run into sealed folders, one for each process."""

from collections.abc import Sequence
from pathlib import Path

from gputime.capture import folder
from gputime.capture.schema import COUNTERS, Process, Recording
from gputime.record.seal.drafts import sealing
from gputime.rocprof.counters import Verdict, make_metrics
from gputime.rocprof.host import device_named, write_host
from gputime.rocprof.launches import device_for, make_launches
from gputime.rocprof.staging import TABLES, Source, Staging
from gputime.rocprof.twins import merge_twins

API = "hip"
_TIMED = " UNION ALL ".join(
    f"SELECT source, start, stop FROM {table}" for table in TABLES if table != "counts"
)
_NO_AGENTS = (
    "The files do not say which GPU this is, so occupancy and derived counters are unknown. "
    "Keep rocprofv3's agent_info.csv beside them."
)
_WORK = (
    "start - {zero_ns} AS start_ns, stop - start AS gpu_ns, cpu_ns, range_id, coalesce(call, 0) AS call, "
    "coalesce(stream, 0) AS stream"
)
_LAUNCHES = f"""
    SELECT {_WORK}, shape FROM launched LEFT JOIN origins USING (call)
    WHERE source = {{source}} AND start > 0 AND stop >= start ORDER BY start
"""
_COPIES = f"""
    SELECT {_WORK}, bytes, coalesce({{to_device}}, {{from_device}}) AS device,
           replace(lower(replace(direction, 'MEMORY_COPY_', '')), '_', ' ') AS direction
    FROM transfers LEFT JOIN origins USING (call)
    WHERE source = {{source}} AND start > 0 AND stop >= start AND device NOT NULL ORDER BY start
"""
_UNTIMED = """
    SELECT full_name, count(*) FROM launched JOIN shaped USING (source, shape)
    WHERE source = $source AND NOT (start > 0 AND stop >= start) GROUP BY ALL
"""
_COPYING_AGENTS = """
    SELECT DISTINCT source, if(direction LIKE '%TO_DEVICE', to_agent, from_agent) FROM transfers
    WHERE direction LIKE '%DEVICE%'
"""


def extents(staging: Staging) -> dict[int, tuple[int, int]]:
    """The first and the last time of each source that has any."""
    rows = staging.rows(
        f"SELECT source, min(start), max(stop) FROM ({_TIMED}) WHERE start > 0 GROUP BY source"
    )
    return {source: (first, last) for source, first, last in rows}


def _described(staging: Staging, source: Source, end_ns: int, verdict: Verdict) -> Process:
    lacking = {
        "allocations": not staging.has("memory", source),
        "calls": not staging.has("host_calls", source),
        "dynamic shared": not source.has_dynamic_lds,
    }
    return Process(
        key=f"{API}-{source.pid}-{source.number}",
        api=API,
        pid=source.pid,
        end_ns=end_ns,
        finished=True,
        dropped=0,
        failures=verdict.failures,
        untimed={},
        shares_calls=False,
        memory_pool=None,
        versions={},
        devices=[],
        errors=[],
        passes=verdict.passes,
        remarks=list(dict.fromkeys(verdict.remarks)),
        untraced=[what for what, lacks in lacking.items() if lacks],
        own_formulas=list(dict.fromkeys(verdict.own_formulas)),
    )


def _seal(staging: Staging, source: Source, process: Process, zero_ns: int, parent: Path) -> Path:
    own = f"source = {source.number}"
    asked = {"source": source.number, "zero_ns": zero_ns}
    copies = _COPIES.format(
        **asked, to_device=device_named(source, "to_agent"), from_device=device_named(source, "from_agent")
    )
    shapes = f"FROM shaped WHERE shape IN (SELECT shape FROM launched WHERE {own})"
    with sealing(staging.database, parent / process.key) as (writer, description):
        write_host(staging, source, zero_ns, writer)
        for table, query in {
            "shapes": shapes,
            "launches": _LAUNCHES.format(**asked),
            "copies": copies,
            "metrics": f"FROM metered JOIN launched USING (launch) WHERE {own}",
            "measured": f"SELECT DISTINCT call FROM launched SEMI JOIN ran_alone USING (launch) WHERE {own}",
        }.items():
            writer.write_query(table, query)
        used = {
            key
            for (key,) in staging.rows(f"SELECT device FROM ({shapes}) UNION SELECT device FROM ({copies})")
        }
        process.devices = list({one.key: one for one in source.agents.values() if one.key in used}.values())
        process.remarks += [_NO_AGENTS] * any(not device.limits["gfx"] for device in process.devices)
        process.untimed = dict(staging.rows(_UNTIMED, source=source.number))
        process.shares_calls = bool(staging.rows("FROM origins WHERE started > 1 LIMIT 1"))
        folder.write_json(description, process)
    return parent / process.key


def seal_sources(
    staging: Staging,
    sources: Sequence[Source],
    recording: Recording,
    parent: Path,
    opencl: Sequence[Path] = (),
) -> list[Path]:
    """The folders of the OpenCL layer that saw the same kernels are made anew too, under their names."""
    passes, times = make_launches(staging, sources), extents(staging)
    for number, agent in staging.rows(_COPYING_AGENTS):
        device_for(staging.sources[number], agent or "0")
    staging.rows(
        "CREATE OR REPLACE TEMP TABLE ran_alone AS SELECT launch FROM passed "
        "SEMI JOIN counts USING (source, dispatch)"
    )
    staging.rows("CREATE OR REPLACE TEMP TABLE metered (launch BIGINT, name VARCHAR, value DOUBLE)")
    devices = list({device.key: device for source in sources for device in source.agents.values()}.values())
    verdict = make_metrics(staging, recording, devices) if recording.depth == COUNTERS else Verdict()
    sealed, sources = list[Path](), [source for source in sources if source.number in times]
    for source in sources:
        number, last_ns = passes.get(source.number, 0), times[source.number][1]
        of_the_pass = (times[one.number][0] for one in sources if passes.get(one.number, 0) == number)
        zero_ns = (
            recording.start_boottime_ns if recording.start_boottime_ns and not number else min(of_the_pass)
        )
        process = _described(staging, source, last_ns - zero_ns, verdict)
        process.key += f"-{recording.start_monotonic_ns}" * bool(
            recording.job
        )  # other hosts have its pid too
        for twin in (path for path in opencl if path.name.startswith(f"opencl-{source.pid}-")):
            sealed += filter(None, [merge_twins(staging, source, twin, parent, process)])
        tables = ("launched",) if number else ("launched", "transfers", "host_calls", "markers")
        if any(staging.has(table, source) for table in tables):
            sealed.append(_seal(staging, source, process, zero_ns, parent))
    return sealed
