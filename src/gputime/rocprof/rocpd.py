"""rocprofv3's SQLite databases. Only their tables are read: a view could be any query."""

import contextlib
import json
import re
import sqlite3
from pathlib import Path

from gputime.rocprof.staging import Staging
from gputime.vendors.amd.chips import device_of

_MAGIC = b"SQLite format 3\0"
_DISPATCHES = "rocpd_kernel_dispatch"
# A process's tables have one suffix, which stands for the @. An event's stack id is the correlation id.
_REGIONS = """
    FROM rocpd_region@ AS region JOIN rocpd_event@ AS event ON event.id = region.event_id
    JOIN rocpd_string@ AS name ON name.id = region.name_id
    JOIN rocpd_string@ AS category ON category.id = event.category_id
    JOIN rocpd_info_thread@ AS thread ON thread.id = region.tid
"""
_QUERIES = {
    "dispatches": """
        SELECT dispatch_id, stack_id, coalesce(stream_id, queue_id), agent_id || '', display_name,
               kernel_name,
               launch.start, launch."end", grid_size_x, grid_size_y, grid_size_z,
               workgroup_size_x, workgroup_size_y, workgroup_size_z, arch_vgpr_count, accum_vgpr_count,
               sgpr_count, symbol.group_segment_size,
               max(launch.group_segment_size - symbol.group_segment_size, 0), launch.private_segment_size
        FROM rocpd_kernel_dispatch@ AS launch
        JOIN rocpd_info_kernel_symbol@ AS symbol ON symbol.id = launch.kernel_id
        LEFT JOIN rocpd_event@ AS event ON event.id = launch.event_id
    """,
    "counts": """
        SELECT dispatch_id, NULL, counter.name, sum(value) FROM rocpd_pmc_event@ AS counted
        JOIN rocpd_kernel_dispatch@ USING (event_id) JOIN rocpd_info_pmc@ AS counter ON counter.id = pmc_id
        GROUP BY dispatch_id, counter.name
    """,
    "transfers": """
        SELECT stack_id, stream_id, size, string, src_agent_id || '', dst_agent_id || '', start, "end"
        FROM rocpd_memory_copy@ AS copy JOIN rocpd_string@ AS name ON name.id = copy.name_id
        LEFT JOIN rocpd_event@ AS event ON event.id = copy.event_id
    """,
    "host_calls": f"""
        SELECT stack_id, thread.tid, name.string, region.start, region."end" {_REGIONS}
        WHERE category.string LIKE 'HIP_RUNTIME%'
    """,
    "markers": f"""
        SELECT thread.tid, coalesce(json_extract(event.extdata, '$.message'), name.string), region.start,
               region."end" {_REGIONS}
        WHERE category.string LIKE 'MARKER_CORE%'
    """,
    "memory": """
        SELECT agent_id || '', address || '', size, type = 'FREE', start, "end" FROM rocpd_memory_allocate@
        WHERE type IN ('ALLOC', 'FREE') AND level != 'SCRATCH'
    """,
}
_PROCESS = """
    SELECT process.pid, hostname, command
    FROM rocpd_info_process@ AS process LEFT JOIN rocpd_info_node@ AS node ON node.id = process.nid
"""
_AGENTS = "SELECT id, extdata, name, product_name FROM rocpd_info_agent@ WHERE type = 'GPU'"


def is_one(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _read_process(staging: Staging, file: sqlite3.Connection, suffix: str) -> None:
    def rows(query: str) -> sqlite3.Cursor:
        return file.execute(query.replace("@", suffix))

    source = staging.new_source()
    for pid, source.host, command in rows(_PROCESS).fetchmany(1):
        source.pid, source.program = int(pid), (command or "").partition(" ")[0]
    for number, details, name, product in rows(_AGENTS):
        known = {"name": name, "product_name": product, "gpu_id": number}
        source.agents[str(number)] = device_of(known | json.loads(details or "{}"))
    for table, query in _QUERIES.items():
        staging.add_rows(table, source, rows(query))


def read_rocpd(staging: Staging, path: Path) -> None:
    try:
        with contextlib.closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as file:
            tables = {name for (name,) in file.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            file.set_authorizer(lambda *asked: sqlite3.SQLITE_OK if asked[4] is None else sqlite3.SQLITE_DENY)
            found = [
                match[1] for name in sorted(tables) if (match := re.fullmatch(rf"{_DISPATCHES}(\w*)", name))
            ]
            if not found:
                raise ValueError(f"it has no table {_DISPATCHES}, as rocprofv3's databases do")
            for suffix in found:
                _read_process(staging, file, suffix)
    except sqlite3.Error as error:
        raise ValueError(str(error)) from error
