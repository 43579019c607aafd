"""An OpenCL program's kernels are seen by gputime's layer and by rocprofv3, and must count once.

The layer's rows stay, as they have the calls, ranges and sizes of copies. They gain rocprofv3's resources
and counters: the nth launch of a name is the same launch in both.
"""

import dataclasses
import glob
import shutil
from pathlib import Path

from gputime.capture import folder
from gputime.capture.parquet import quoted, quoted_path
from gputime.capture.schema import Process
from gputime.capture.store import read_process
from gputime.record.seal.drafts import sealing
from gputime.rocprof.staging import Source, Staging

_SEEN = """
    CREATE OR REPLACE TEMP TABLE seen AS
    SELECT mangled_name, device, shape, call, row_number() OVER (PARTITION BY mangled_name
    ORDER BY start_ns) AS turn
    FROM {launches} JOIN {shapes} USING (shape) WHERE device IN (SELECT unnest($devices))
"""
_TWINS = """
    CREATE OR REPLACE TEMP TABLE twins AS
    SELECT seen.*, theirs.launch, theirs.shape AS their_shape, theirs.device AS their_device FROM seen JOIN (
        SELECT mangled_name, device, shape, launch, row_number() OVER (PARTITION BY mangled_name
        ORDER BY start) AS turn
        FROM launched JOIN shaped USING (source, shape) WHERE source = $source
    ) AS theirs USING (mangled_name, turn)
"""
_GAINED = ("registers", "scalar_registers", "local_bytes", "occupancy", "occupancy_limiter")
_SHAPES = f"""
    SELECT ours.* REPLACE ({", ".join(f"coalesce(shaped.{name}, ours.{name}) AS {name}" for name in _GAINED)})
    FROM {{}} AS ours LEFT JOIN (SELECT shape, min(their_shape) AS their_shape FROM twins
    GROUP BY shape) AS twin
    USING (shape) LEFT JOIN shaped ON shaped.shape = their_shape
"""
# The runtime makes its copies with kernels of its own, and the layer has those as copies.
_DROPPED = """
    DELETE FROM launched WHERE source = $source AND shape IN (
        SELECT shape FROM shaped
        WHERE mangled_name IN (SELECT mangled_name FROM twins) OR ($only_opencl
               AND mangled_name LIKE '__amd_rocclr_%')
    )
"""
_WITH_DEVICES = ("shapes", "copies", "allocations")


def _table(sealed: Path, table: str) -> str:
    files = quoted_path(f"{glob.escape(str(sealed))}/{table}-*.parquet")
    return f"(FROM read_parquet({files}, hive_partitioning = false))"


def _pair(staging: Staging, source: Source, sealed: Path, process: Process) -> dict[str, str]:
    """Gives rocprofv3's key for each of the layer's devices that ran the same kernels."""
    gpus = [device.key for device in process.devices if device.kind == "gpu"]
    tables = {table: _table(sealed, table) for table in ("launches", "shapes")}
    staging.rows(_SEEN.format(**tables), devices=gpus or [device.key for device in process.devices])
    staging.rows(_TWINS, source=source.number)
    return dict(staging.rows("SELECT device, mode(their_device) FROM twins GROUP BY device"))


def merge_twins(staging: Staging, source: Source, sealed: Path, parent: Path, theirs: Process) -> Path | None:
    """Seals the layer's folder anew under `parent`, unless the two share no kernel."""
    process, stored = (
        read_process(sealed / folder.PROCESS),
        {file.name.partition("-")[0] for file in sealed.iterdir()},
    )
    if "launches" not in stored or not (keys := _pair(staging, source, sealed, process)):
        return None
    known = {device.key: device for device in source.agents.values()}
    # Launches that race on several GPUs can leave it open which GPU is which.
    renamed = keys if len(set(keys.values())) == len(keys) else {key: key for key in keys}
    process.devices = [
        dataclasses.replace(known[keys[one.key]], key=renamed[one.key], memory_bytes=one.memory_bytes)
        if one.key in keys
        else one
        for one in process.devices
    ]
    for context in process.contexts:
        context.device = renamed.get(context.device, context.device)
    process.failures = list(dict.fromkeys(process.failures + theirs.failures))
    process.remarks = list(dict.fromkeys(process.remarks + theirs.remarks))
    process.passes, process.own_formulas = theirs.passes, theirs.own_formulas
    process.untraced = [what for what in theirs.untraced if what == "dynamic shared"]
    cases = " ".join(f"WHEN {quoted(old)} THEN {quoted(new)}" for old, new in renamed.items())
    with sealing(staging.database, parent / sealed.name) as (writer, description):
        for file in sealed.glob("*.parquet"):
            if file.name.partition("-")[0] not in (*_WITH_DEVICES, "measured", "metrics"):
                shutil.copy(file, description.parent)
        for table in stored.intersection(_WITH_DEVICES):
            rows = (
                f"({_SHAPES.format(_table(sealed, table))})" if table == "shapes" else _table(sealed, table)
            )
            writer.write_query(
                table, f"SELECT * REPLACE (CASE device {cases} ELSE device END AS device) FROM {rows}"
            )
        writer.write_query("metrics", "FROM metered JOIN twins USING (launch)")
        writer.write_query("measured", "SELECT DISTINCT call FROM twins SEMI JOIN ran_alone USING (launch)")
        folder.write_json(description, process)
    only_opencl = not staging.has("host_calls", source)
    staging.rows(_DROPPED, source=source.number, only_opencl=only_opencl)
    for table in ("transfers", "memory") if only_opencl else ():
        staging.rows(f"DELETE FROM {table} WHERE source = {source.number}")
    return parent / sealed.name
