"""Makes the staged dispatches of one run into the tables `launched` and `shaped`.

Each pass over the counters runs the program anew. So a launch is known by its kernel, its size and its turn
among those, and has the times of the first pass that saw it.
"""

from collections.abc import Sequence

from gputime.capture.schema import Device
from gputime.capture.tables import table_from
from gputime.rocprof.staging import Source, Staging
from gputime.vendors.amd.chips import arch_of, unknown_device
from gputime.vendors.amd.occupancy import occupancy
from gputime.vendors.demand import Demand
from gputime.vendors.symbols import demangled

_EXTENTS = """
    SELECT source, min(start), max(stop),
           (SELECT list(DISTINCT name ORDER BY name) FROM counts WHERE counts.source = dispatches.source)
    FROM dispatches WHERE source IN (SELECT unnest($sources)) GROUP BY source ORDER BY 2
"""
_SHAPE = (
    "source, agent, name, symbol, threads_x, threads_y, threads_z, block_x, block_y, block_z, vgprs, agprs, "
    "sgprs, static_lds, dynamic_lds, scratch"
)
_SAME = "name, threads_x * threads_y * threads_z, block_x * block_y * block_z"
_PASSED = f"""
    CREATE OR REPLACE TEMP TABLE passed AS
    SELECT *, min(id) OVER (PARTITION BY {_SAME}, turn) AS launch FROM (
        SELECT *, (pass << 40) + dispatches.rowid AS id,
               row_number() OVER (PARTITION BY pass, {_SAME} ORDER BY start) AS turn
        FROM dispatches JOIN passes USING (source)
    )
"""
_ONE_PASS = (
    "CREATE OR REPLACE TEMP TABLE passed AS SELECT *, dispatches.rowid AS id, id AS launch FROM dispatches "
    "JOIN passes USING (source)"
)
_SHAPES = f"""
    CREATE OR REPLACE TEMP TABLE staged_shapes AS
    SELECT *, (row_number() OVER (ORDER BY {_SHAPE}) - 1)::INTEGER AS shape
    FROM (SELECT DISTINCT {_SHAPE} FROM passed WHERE id = launch)
"""
_ALIKE = " AND ".join(
    f"passed.{name} IS NOT DISTINCT FROM staged_shapes.{name}" for name in _SHAPE.split(", ")
)
_LAUNCHED = f"""
    CREATE OR REPLACE TEMP TABLE launched AS
    SELECT passed.source, launch, shape, call, stream, start, stop FROM passed JOIN staged_shapes
    ON {_ALIKE}
    WHERE id = launch
"""
_DESCRIBED = {
    "shape": "INTEGER",
    **dict.fromkeys(("device", "full_name", "mangled_name"), "VARCHAR"),
    **dict.fromkeys(("registers", "scalar_registers"), "INTEGER"),
    "occupancy": "DOUBLE",
    "occupancy_limiter": "VARCHAR",
}
_SHAPED = f"""
    CREATE OR REPLACE TEMP TABLE shaped AS
    SELECT described.*, source, threads_x, threads_y, threads_z, block_x, block_y, block_z,
           {", ".join(f"ceil(threads_{axis} / nullif(block_{axis}, 0)) AS grid_{axis}" for axis in "xyz")},
           static_lds AS static_shared_bytes, coalesce(dynamic_lds, 0) AS dynamic_shared_bytes,
                  scratch AS local_bytes
    FROM staged_shapes JOIN described USING (shape)
"""
_RESOURCES = """
    SELECT shape, source, agent, name, symbol, vgprs + coalesce(agprs, 0), vgprs, sgprs,
           block_x * block_y * block_z, coalesce(static_lds, 0) + coalesce(dynamic_lds, 0),
           max(agprs) OVER (PARTITION BY source) > 0, bool_or(vgprs % 8 != 0) OVER (PARTITION BY source)
    FROM staged_shapes
"""


def _passes(staging: Staging, sources: Sequence[Source]) -> dict[int, int]:
    """A process begins a pass if it counts other counters than those before it, and after their end."""
    passes, number, counters, end_ns = dict[int, int](), 0, None, 0
    for source, start_ns, stop_ns, names in staging.rows(_EXTENTS, sources=[one.number for one in sources]):
        number += bool(passes) and names != counters and start_ns >= end_ns
        passes[source], counters, end_ns = number, names, max(end_ns, stop_ns)
    return passes


def device_for(source: Source, agent: str) -> Device:
    return source.agents.get(agent) or source.agents.setdefault(
        agent, unknown_device(agent.removeprefix("Agent "))
    )


def _vgprs(
    arch: str | None, both: int | None, plain: int | None, any_agprs: bool, any_odd: bool
) -> int | None:
    if arch == "gfx908":  # its accumulators are a file of their own
        return plain
    if arch == "gfx950" and not any_agprs:
        # Up to ROCm 7.0, rocprofv3 gives half its registers and no accumulators. True counts divide by 8.
        return 2 * plain if plain and any_odd else None
    return both


def _described(staging: Staging) -> dict[str, list[object]]:
    rows = []
    for shape, number, agent, name, symbol, both, plain, sgprs, threads, lds_bytes, *signs in staging.rows(
        _RESOURCES
    ):
        device = device_for(staging.sources[number], agent or "0")
        arch, name = (
            arch_of(device.limits),
            (name or "(unnamed)").removesuffix(" [clone .kd]").removesuffix(".kd"),
        )
        vgprs = _vgprs(arch, both, plain, *signs)
        found = occupancy(device.limits, Demand(threads, vgprs, lds_bytes, 0, sgprs or 0)) if vgprs else None
        limiter = found.limiters[0] if found and found.limiters else None
        symbol = (symbol or name).removesuffix(".kd")
        # RDNA's waves all have 128 scalar registers, whatever they use.
        sgprs = None if sgprs == 128 else sgprs
        rows.append(
            (shape, device.key, demangled(name), symbol, vgprs, sgprs, found and found.fraction, limiter)
        )
    return {name: [row[at] for row in rows] for at, name in enumerate(_DESCRIBED)}


def make_launches(staging: Staging, sources: Sequence[Source]) -> dict[int, int]:
    """Gives the pass of each source that has dispatches."""
    passes = _passes(staging, sources)
    table_from(
        staging.database,
        "passes",
        {"source": "INTEGER", "pass": "BIGINT"},
        [{"source": list(passes), "pass": list(passes.values())}],
    )
    staging.database.execute(";".join([_PASSED if any(passes.values()) else _ONE_PASS, _SHAPES, _LAUNCHED]))
    table_from(staging.database, "described", _DESCRIBED, [_described(staging)])
    staging.database.execute(_SHAPED)
    return passes
