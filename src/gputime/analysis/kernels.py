"""The kernel table: statistics by kernel, and by launch shape within each."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from gputime.analysis.names import short_names
from gputime.analysis.results import Kernel, Shape
from gputime.capture.store import Store
from gputime.errors import GputimeError, compiled
from gputime.vendors.demand import Demand
from gputime.vendors.occupancy import advice

# A kernel whose grid follows its input has a shape for each size. `query` has them all.
MOST_SHAPES = 100

_NUMBERED = """
    CREATE OR REPLACE TEMP TABLE numbered AS
    SELECT *, dense_rank() OVER (ORDER BY mangled_name)::INTEGER AS kernel FROM shapes;
    CREATE OR REPLACE TEMP TABLE by_shape AS
    SELECT process, shape, count(*) AS calls, sum(gpu_ns) AS gpu_ns, sum(cpu_ns) AS cpu_ns,
           min(gpu_ns) AS min_ns, max(gpu_ns) AS max_ns
    FROM launches GROUP BY ALL
"""
_WANTED = """
    CREATE TABLE wanted_shapes AS
    SELECT process, shape FROM shapes WHERE mangled_name IN (SELECT unnest($symbols::VARCHAR[]))
"""
_BY_KERNEL = """
    SELECT mangled_name, min(full_name), kernel, sum(calls), sum(gpu_ns) AS total_ns, sum(cpu_ns),
           min(min_ns), max(max_ns)
    FROM by_shape JOIN numbered USING (process, shape) GROUP BY ALL ORDER BY total_ns DESC, mangled_name
"""
_QUANTILES = """
    SELECT kernel, quantile_disc(gpu_ns, [0.5, 0.95])
    FROM launches JOIN numbered USING (process, shape) GROUP BY kernel
"""
_BY_SHAPE = f"""
    SELECT *, count(*) OVER (PARTITION BY mangled_name) FROM (
        SELECT mangled_name, device, [grid_x, grid_y, grid_z], [block_x, block_y, block_z],
               [threads_x, threads_y, threads_z], registers, static_shared_bytes + dynamic_shared_bytes,
               local_bytes, occupancy, occupancy_limiter, scalar_registers,
               sum(calls) AS launches, sum(gpu_ns) AS total_ns, min(shared_config_bytes)
        FROM by_shape JOIN numbered USING (process, shape) GROUP BY ALL
    )
    QUALIFY row_number() OVER (PARTITION BY mangled_name ORDER BY total_ns DESC, launches DESC)
            <= {MOST_SHAPES}
    ORDER BY total_ns DESC, launches DESC
"""


@dataclass
class _Shapes:
    listed: list[Shape]
    count: int = 0
    advice: str | None = None


def _shapes_by_kernel(store: Store) -> dict[str, _Shapes]:
    found: dict[str, _Shapes] = defaultdict(lambda: _Shapes([]))
    advised: dict[tuple[str, Demand], str | None] = {}
    for symbol, device, grid, block, *fields, config_bytes, count in store.rows(_BY_SHAPE):
        shape = Shape(device, None if None in grid else grid, None if None in block else block, *fields)
        shapes = found[symbol]
        if not shapes.listed and shape.occupancy_limiter:
            key = (
                device,
                shape.demand(config_bytes or 0),
            )
            if key not in advised:
                advised[key] = advice(store.devices[device].limits, key[1])
            shapes.advice = advised[key]
        shapes.listed.append(shape)
        shapes.count = count
    return found


def kernels_of(store: Store, with_quantiles: bool = True) -> list[Kernel]:
    """The slowest in all first."""
    store.database.execute(_NUMBERED)
    shapes_of = _shapes_by_kernel(store)
    rows, quantiles = store.rows(_BY_KERNEL), dict(store.rows(_QUANTILES) if with_quantiles else ())
    names = short_names(row[1] for row in rows)
    kernels = []
    for symbol, full_name, number, calls, gpu_ns, cpu_ns, min_ns, max_ns in rows:
        median_ns, p95_ns = quantiles.get(number) or (None, None)
        shapes = shapes_of[symbol]
        main = shapes.listed[0]
        kernels.append(
            Kernel(
                name=names[full_name],
                full_name=full_name,
                mangled_name=symbol,
                calls=calls,
                gpu_ns=gpu_ns,
                cpu_ns=cpu_ns,
                min_ns=min_ns,
                median_ns=median_ns,
                p95_ns=p95_ns,
                max_ns=max_ns,
                registers=main.registers,
                scalar_registers=main.scalar_registers,
                shared_bytes=main.shared_bytes,
                local_bytes=main.local_bytes,
                occupancy=main.occupancy,
                occupancy_limiter=main.occupancy_limiter,
                occupancy_advice=shapes.advice,
                shape_count=shapes.count,
                shapes=shapes.listed,
            )
        )
    return kernels


def matching(pattern: str, *stores: Store) -> set[str]:
    """The mangled names of the kernels in whose mangled or demangled name the pattern is found."""
    regex = compiled("--kernel", pattern)
    names = [
        row for store in stores for row in store.rows("SELECT DISTINCT mangled_name, full_name FROM shapes")
    ]
    found = {symbol for symbol, full_name in names if regex.search(symbol) or regex.search(full_name)}
    if not found:
        raise GputimeError(f"No kernel matches '{pattern}'. To list them: gputime report --by kernel")
    return found


def narrow_to_kernels(store: Store, symbols: Collection[str]) -> None:
    """From now on the store has only these kernels' launches, and no copies."""
    store.rows(_WANTED, symbols=list(symbols))
    store.narrow("launches", "(process, shape) IN (FROM wanted_shapes)")
    store.narrow("copies", "false")
