"""What a capture knows about each variant of a kernel: its launches of one shape and one build."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gputime.capture.schema import COUNTERS, INSTRUCTIONS
from gputime.capture.store import Store

# A kernel with more grids follows its input, and its launches are compared regardless of the grid.
MOST_GRIDS = 16
# Each launch counts as at most this quantile, so that a cold start or a preemption does not hide a change.
_CAPPED_AT = 0.8

_KEY = "mangled_name, grid, block, threads, registers, shared_bytes, local_bytes"
_VARIANTS = f"""
    CREATE OR REPLACE TEMP TABLE variants AS
    SELECT *, dense_rank() OVER (ORDER BY {_KEY})::INTEGER AS variant FROM (
        SELECT process, shape, mangled_name, full_name, registers, local_bytes, occupancy,
               static_shared_bytes + dynamic_shared_bytes AS shared_bytes,
               if(pooled OR grid_x IS NULL, NULL, [grid_x, grid_y, grid_z]) AS grid,
               if(block_x IS NULL, NULL, [block_x, block_y, block_z]) AS block,
               if(pooled OR grid_x NOT NULL, NULL, [threads_x, threads_y, threads_z]) AS threads
        FROM (SELECT *, mangled_name IN (SELECT unnest($pooled::VARCHAR[])) AS pooled FROM shapes)
    )
"""
_MANY_GRIDS = f"""
    SELECT mangled_name FROM shapes GROUP BY ALL
    HAVING count(DISTINCT (threads_x, threads_y, threads_z)) > {MOST_GRIDS}
"""
_KEYS = f"SELECT variant, any_value(full_name), min(occupancy), {_KEY} FROM variants GROUP BY variant, {_KEY}"
_TIMES = f"""
    WITH timed AS MATERIALIZED (SELECT variant, gpu_ns FROM launches JOIN variants USING (process, shape))
    SELECT variant, count(*), sum(gpu_ns), avg(gpu_ns), var_samp(gpu_ns),
           avg(least(gpu_ns, cap)), var_samp(least(gpu_ns, cap)) / {_CAPPED_AT**2}
    FROM timed JOIN (SELECT variant, quantile_disc(gpu_ns, {_CAPPED_AT}) AS cap FROM timed GROUP BY variant)
    USING (variant) GROUP BY variant
"""
_METRICS = """
    SELECT variant, name, avg(value) FROM metrics JOIN variants USING (process, shape)
    GROUP BY ALL ORDER BY name
"""
_COUNTS = """
    SELECT variant, name, sum(value) / any_value(counted)
    FROM tallies JOIN variants USING (process, shape) JOIN (
        SELECT variant, count(*) AS counted
        FROM launches SEMI JOIN measured USING (process, call) JOIN variants USING (process, shape)
        GROUP BY ALL
    ) USING (variant) GROUP BY ALL ORDER BY name
"""


class Spread(NamedTuple):
    mean_ns: float
    variance: float | None  # None for one launch


class Shape(NamedTuple):
    grid: tuple[int, ...] | None
    block: tuple[int, ...] | None
    threads: tuple[int, ...] | None  # where OpenCL chose the blocks
    registers: int | None
    shared_bytes: int | None
    local_bytes: int | None


@dataclass
class Variant:
    mangled_name: str
    full_name: str
    shape: Shape
    occupancy: float | None
    calls: int
    gpu_ns: int | None
    plain: Spread | None
    capped: Spread | None
    # Means a launch.
    metrics: dict[str, float] = field(default_factory=dict)
    instructions: dict[str, float] = field(default_factory=dict)


def with_many_grids(store: Store) -> set[str]:
    """Their mangled names."""
    return {name for (name,) in store.rows(_MANY_GRIDS)}


def _described(run: Store, pooled: Collection[str]) -> dict[int, tuple[str, str, Shape, float | None]]:
    run.rows(_VARIANTS, pooled=list(pooled))

    def fixed(value: Any) -> Any:
        return tuple(value) if isinstance(value, list) else value

    return {
        number: (symbol, full_name, Shape(*map(fixed, shape)), occupancy)
        for number, full_name, occupancy, symbol, *shape in run.rows(_KEYS)
    }


def variants_of(store: Store, pooled: Collection[str]) -> dict[str, list[Variant]]:
    """By mangled name. The kernels of the names in `pooled` have one variant for all their grids."""
    variants, described = {}, _described(store, pooled)
    for number, calls, gpu_ns, *moments in store.rows(_TIMES):
        symbol, _, shape, _ = described[number]
        plain, capped = (None, None) if gpu_ns is None else (Spread(*moments[:2]), Spread(*moments[2:]))
        variants[symbol, shape] = Variant(*described[number], calls, gpu_ns, plain, capped)
    for depth, query, group in ((COUNTERS, _METRICS, "metrics"), (INSTRUCTIONS, _COUNTS, "instructions")):
        if run := store.runs.get(depth):
            described = _described(run, pooled)
            for number, name, value in run.rows(query):
                if variant := variants.get((described[number][0], described[number][2])):
                    getattr(variant, group)[name] = value
    # A count that is not stored was zero.
    counted = {name for process in store.runs.get(INSTRUCTIONS, store).processes for name in process.tallied}
    by_kernel = defaultdict(list)
    for variant in variants.values():
        if variant.instructions:
            variant.instructions = dict.fromkeys(sorted(counted), 0.0) | variant.instructions
        by_kernel[variant.mangled_name].append(variant)
    return by_kernel
