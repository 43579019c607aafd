"""The list of single launches."""

import duckdb

from gputime.analysis.names import short_names
from gputime.capture.store import Store

_CHOSEN = """
    CREATE OR REPLACE TEMP TABLE chosen AS
    SELECT row_number() OVER ()::INTEGER AS position, process, shape,
           struct_pack(grid_x, grid_y, grid_z, block_x, block_y, block_z, registers,
                       shared_bytes := static_shared_bytes + dynamic_shared_bytes,
                       local_bytes, occupancy, device, process, name) AS details
    FROM shapes
    JOIN (SELECT unnest($full::VARCHAR[]) AS full_name, unnest($short::VARCHAR[]) AS name) USING (full_name)
    WHERE $symbols::VARCHAR[] IS NULL OR mangled_name IN (SELECT unnest($symbols::VARCHAR[]))
"""
# The details are looked up after the sort, which would take nearly twice the memory with them.
_LAUNCHES = """
    SELECT * EXCLUDE (position), unnest(getvariable('details')[position]) FROM (
        SELECT start_ns, gpu_ns, cpu_ns, stream, position
        FROM launches JOIN chosen USING (process, shape) ORDER BY start_ns
    )
"""


def launches_of(store: Store, symbols: set[str] | None) -> duckdb.DuckDBPyRelation:
    """Each launch, in order of time; of the named kernels only, if any are named."""
    names = short_names(name for (name,) in store.rows("SELECT DISTINCT full_name FROM shapes"))
    store.rows(_CHOSEN, full=list(names), short=list(names.values()), symbols=symbols and list(symbols))
    store.rows("SET VARIABLE details = (SELECT list(details ORDER BY position) FROM chosen)")
    return store.sql(_LAUNCHES)
