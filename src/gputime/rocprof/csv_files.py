"""rocprofv3's CSV files. Each is known by its columns, and one process's by the start of their names."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from gputime.capture.schema import Device
from gputime.rocprof.sheets import Sheet
from gputime.rocprof.staging import Source, Staging
from gputime.vendors.amd.chips import device_of

_AGENTS = "agent_info"
_SUFFIX = re.compile(
    rf"_?(kernel_trace|counter_collection|(hip|marker)_api_trace|memory_(copy|allocation)_trace|{_AGENTS})\.csv$"
)


def is_named_like_one(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name))


def prefix_of(path: Path) -> str:
    return _SUFFIX.sub("", path.name)


def resources(sheet: Sheet) -> str:
    """SQL for those of a dispatch, as any version of either profiler names them."""
    columns = {
        "vgprs": ("VGPR_Count", "Arch_VGPR"),
        "agprs": ("Accum_VGPR_Count", "Accum_VGPR"),
        "sgprs": ("SGPR_Count", "SGPR"),
        "static_lds": ("LDS_Block_Size", "Group_Segment_Size", "LDS_Per_Workgroup"),
        "scratch": ("Scratch_Size", "Private_Segment_Size", "Scratch_Per_Workitem"),
    }
    return ", ".join(f"{sheet.number(*names, needed=False)} AS {column}" for column, names in columns.items())


def sizes(sheet: Sheet) -> str:
    """A file of counters has only the products, which then stand as x."""
    return ", ".join(
        f"{sheet.number(f'{name}_{axis}', name) if axis == 'x' or sheet.has(f'{name}_x') else 1} AS "
        f"{part}_{axis}"
        for part, name in (("threads", "Grid_Size"), ("block", "Workgroup_Size"))
        for axis in "xyz"
    )


def _dispatches(sheet: Sheet) -> str:
    return (
        f"SELECT {sheet.number('Dispatch_Id', 'Correlation_Id')} AS dispatch, "
        f"{sheet.number('Correlation_Id')} AS call, "
        f"{sheet.number('Stream_Id', 'Queue_Id')} AS stream, {sheet.text('Agent_Id')} AS agent, "
        f"{sheet.text('Kernel_Name')} AS name, {sheet.times()}, {sizes(sheet)}, {resources(sheet)} FROM sheet"
    )


def _read_kernels(staging: Staging, source: Source, sheet: Sheet) -> None:
    staging.add_query("dispatches", source, _dispatches(sheet))
    source.has_dynamic_lds = sheet.has("Group_Segment_Size")


def _read_counters(staging: Staging, source: Source, sheet: Sheet) -> None:
    found, own = _dispatches(sheet), f"(FROM dispatches WHERE source = {source.number})"
    # Two runs that were given one name leave files that look as if they belonged together.
    same = (
        f"FROM ({found}) AS found JOIN {own} AS own USING (dispatch, name) "
        "WHERE abs(found.start - own.start) < 1e8"
    )
    if staging.has("dispatches", source) and not staging.rows(f"{same} LIMIT 1"):
        agents, source = source.agents, staging.new_source()
        source.agents, own = agents, "(FROM dispatches WHERE false)"
    source.has_dynamic_lds &= staging.has("dispatches", source)
    source.pid = (
        staging.rows(f"SELECT min({sheet.number('Process_Id', needed=False)}) FROM sheet")[0][0] or source.pid
    )
    staging.add_query(
        "dispatches",
        source,
        f"SELECT DISTINCT ON (dispatch) * FROM ({found}) ANTI JOIN {own} USING (dispatch)",
    )
    staging.add_query(
        "counts",
        source,
        f"SELECT {sheet.number('Dispatch_Id')} AS dispatch, {sheet.text('Counter_Name')} AS name, "
        f"sum({sheet.number('Counter_Value', is_whole=False)}) AS value FROM sheet GROUP BY ALL",
    )


def _read_copies(staging: Staging, source: Source, sheet: Sheet) -> None:
    staging.add_query(
        "transfers",
        source,
        f"SELECT {sheet.number('Correlation_Id')} AS call, "
        f"{sheet.number('Stream_Id', needed=False)} AS stream, "
        f"{sheet.number('Bytes', needed=False)} AS bytes, {sheet.text('Direction')} AS direction, "
        f"{sheet.times()}, "
        f"{sheet.text('Source_Agent_Id')} AS from_agent, {sheet.text('Destination_Agent_Id')} AS to_agent "
        "FROM sheet",
    )


def _read_calls(staging: Staging, source: Source, sheet: Sheet) -> None:
    columns = f"{sheet.number('Thread_Id')} AS thread, {sheet.text('Function')} AS name, {sheet.times()}"
    of_domain = f"FROM sheet WHERE {sheet.text('Domain')} LIKE"
    staging.add_query(
        "host_calls",
        source,
        f"SELECT {sheet.number('Correlation_Id')} AS call, {columns} {of_domain} 'HIP_RUNTIME%'",
    )
    staging.add_query("markers", source, f"SELECT {columns} {of_domain} 'MARKER_CORE%'")


def _read_memory(staging: Staging, source: Source, sheet: Sheet) -> None:
    staging.add_query(
        "memory",
        source,
        f"SELECT {sheet.text('Agent_Id')} AS agent, {sheet.text('Address')} AS address, {sheet.times()}, "
        f"{sheet.number('Allocation_Size')} AS bytes, {sheet.text('Operation')} LIKE '%FREE' AS frees "
        "FROM sheet",
    )


# By a column that only they have, in the order in which they are read.
_READERS: dict[str, Callable[[Staging, Source, Sheet], None]] = {
    "Workgroup_Size_X": _read_kernels,
    "Counter_Name": _read_counters,
    "Direction": _read_copies,
    "Function": _read_calls,
    "Allocation_Size": _read_memory,
}


def _agents(sheet: Sheet) -> dict[str, Device]:
    """Under each of the ways in which versions and options of rocprofv3 number them."""
    gpus = [agent for agent in sheet.records() if agent.get("agent_type") == "GPU"]
    for name in ("Node_Id", "Logical_Node_Id", "Gfx_Target_Version", "Gpu_Id", "Cu_Count", "Local_Mem_Size"):
        sheet.number(name, needed=False)
    labels = ("{node_id}", "GPU {number}", "Agent {node_id}", "Agent {logical_node_id}")
    return {
        label.format_map(defaultdict(str, agent, number=number)): device_of(agent)
        for label in labels
        for number, agent in enumerate(gpus)
    }


def read_csv_files(staging: Staging, paths: Sequence[Path]) -> list[Path]:
    """Gives those that are not rocprofv3's."""
    by_process, others = defaultdict(list), []
    for path in paths:
        sheet = Sheet(staging.database, path)
        if reader := next(filter(sheet.has, _READERS), None):
            by_process[path.parent, prefix_of(path)].append((list(_READERS).index(reader), reader, sheet))
        elif not sheet.has("Agent_Type"):
            others.append(path)
    for (parent, prefix), sheets in by_process.items():
        source, agents = staging.new_source(), parent / f"{prefix}_{_AGENTS}.csv".lstrip("_")
        source.pid = int(prefix) if re.fullmatch(r"[0-9]{1,9}", prefix) else 0
        source.agents = _agents(Sheet(staging.database, agents)) if agents.is_file() else {}
        for _, reader, sheet in sorted(sheets, key=lambda found: found[0]):
            sheet.load()
            _READERS[reader](staging, source, sheet)
    return others
