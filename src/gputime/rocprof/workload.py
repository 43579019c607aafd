"""A workload folder of rocprofiler-compute, with a column or a row for each counter."""

import re
from pathlib import Path

from gputime.capture.parquet import identifier
from gputime.rocprof.csv_files import is_named_like_one, resources, sizes
from gputime.rocprof.sheets import Sheet
from gputime.rocprof.staging import Source, Staging
from gputime.vendors.amd.chips import device_of

COUNTERS, SYSTEM = "pmc_perf.csv", "sysinfo.csv"
# A name with [N] is of one channel of L2. There are thousands, and their sums have columns too.
_COUNTER = r"[A-Z][A-Z0-9]{1,3}(_[A-Za-z0-9]+)+"
_NO_COUNTER = re.compile(r"(GPU_ID|LDS_Per_Workgroup)(_\d+)?", re.IGNORECASE)
_AS_AN_AGENT = {
    "name": "gpu_arch",
    "cu_count": "cu_per_gpu",
    "array_count": "se_per_gpu",
    "num_xcc": "num_xcd",
    "wave_front_size": "wave_size",
    "max_engine_clk_fcompute": "max_sclk",
}


def is_one(staging: Staging, path: Path) -> bool:
    return path.name == COUNTERS or (
        not is_named_like_one(path) and Sheet(staging.database, path).has("GPU_ID", "Dispatch_ID")
    )


def _describe(staging: Staging, source: Source, path: Path) -> None:
    sheet = Sheet(staging.database, path)
    for system in sheet.records()[:1]:
        for column in list(_AS_AN_AGENT.values())[1:]:
            if system.get(column):
                sheet.number(column)
        source.host, source.program = system.get("hostname"), (system.get("command") or "").partition(" ")[0]
        agent = {name: system.get(column) for name, column in _AS_AN_AGENT.items()}
        agent["product_name"] = system.get("gpu_model") and f"AMD {system['gpu_model']}"
        numbers = staging.rows(f"SELECT DISTINCT agent FROM dispatches WHERE source = {source.number}")
        source.agents = {number: device_of(agent | {"gpu_id": number}) for (number,) in numbers}


def read_workload(staging: Staging, path: Path) -> None:
    source, sheet = staging.new_source(), Sheet(staging.database, path)
    sheet.load()
    dispatch = f"{sheet.number('Dispatch_ID')} AS dispatch"
    staging.add_query(
        "dispatches",
        source,
        f"SELECT DISTINCT ON (dispatch) {dispatch}, dispatch + 1 AS call, 0 AS stream, "
        f"{sheet.number('GPU_ID')} AS agent, {sheet.text('Kernel_Name')} AS name, {sheet.times()}, "
        f"{sizes(sheet)}, "
        f"{resources(sheet)} FROM sheet ORDER BY dispatch, start",
    )
    if sheet.has("Counter_Name"):
        turn = f"dense_rank() OVER (PARTITION BY dispatch ORDER BY {sheet.number('Start_Timestamp')}) AS turn"
        cells = (
            f"SELECT {dispatch}, {turn}, {sheet.text('Counter_Name')} AS name, "
            f"{sheet.text('Counter_Value')} AS value FROM sheet"
        )
    else:
        names = [
            name
            for name in sheet.columns.values()
            if re.fullmatch(_COUNTER, name) and not _NO_COUNTER.fullmatch(name)
        ]
        listed = ", ".join(map(identifier, names)) or sheet.text("SQ_WAVES")
        cells = (
            f"FROM (SELECT {dispatch}, 1 AS turn, {listed} FROM sheet) UNPIVOT (value FOR name IN ({listed}))"
        )
    sheet.require_numbers(f"({cells})", "name", "trim(value)", is_whole=False)
    staging.add_query(
        "counts",
        source,
        f"SELECT * REPLACE (trim(value)::DOUBLE AS value) FROM ({cells}) WHERE name NOT LIKE '%]'",
    )
    source.has_dynamic_lds = False
    if (system := path.with_name(SYSTEM)).is_file():
        _describe(staging, source, system)
