"""rocprofv3's JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gputime import units
from gputime.errors import GputimeError
from gputime.rocprof.staging import Staging
from gputime.vendors.amd.chips import device_of

ROOT = "rocprofiler-sdk-tool"
# It is read whole, which takes eight times its size in memory.
MOST_BYTES = 2 << 30
_GPU = 2

Record = dict[str, Any]


def is_one(path: Path) -> bool:
    with path.open("rb") as file:
        return ROOT.encode() in file.read(200).replace(b"\0", b"")


def _times(record: Record) -> tuple[int, int]:
    return record["start_timestamp"], record["end_timestamp"]


def _stream(record: Record) -> int | None:
    return record.get("stream_id", {}).get("handle")  # type: ignore[no-any-return]


def _dispatch(record: Record, symbols: dict[int, Record]) -> tuple[Any, ...]:
    launch = record["dispatch_info"]
    symbol, stream = symbols[launch["kernel_id"]], _stream(record)
    return (
        *(
            launch["dispatch_id"],
            record["correlation_id"]["internal"],
            launch["queue_id"]["handle"] if stream is None else stream,
        ),
        *(
            str(launch["agent_id"]["handle"]),
            symbol["formatted_kernel_name"],
            symbol["kernel_name"],
            *_times(record),
        ),
        *(launch[size][axis] for size in ("grid_size", "workgroup_size") for axis in "xyz"),
        *(
            symbol.get(name)
            for name in ("arch_vgpr_count", "accum_vgpr_count", "sgpr_count", "group_segment_size")
        ),
        max(launch["group_segment_size"] - symbol["group_segment_size"], 0),
        launch["private_segment_size"],
    )


def _counts(record: Record, names: dict[int, str]) -> Iterator[tuple[Any, ...]]:
    sums: dict[str, float] = defaultdict(float)
    for count in record["records"]:
        sums[names[count["counter_id"]["handle"]]] += count["value"]
    return ((record["dispatch_data"]["dispatch_info"]["dispatch_id"], None, *item) for item in sums.items())


def _read_process(staging: Staging, process: Record) -> None:
    source, about, traced = staging.new_source(), process["metadata"], process.get("buffer_records", {})
    source.pid, source.host = int(about["pid"]), about.get("node", {}).get("hostname")
    source.program = next(iter(about.get("command", ())), None)
    source.agents = {
        str(one["id"]["handle"]): device_of(one) for one in process["agents"] if one["type"] == _GPU
    }
    symbols = {symbol["kernel_id"]: symbol for symbol in process["kernel_symbols"]}
    strings, counted = process["strings"], process.get("callback_records", {}).get("counter_collection", [])

    def operation(record: Record) -> str:
        return str(strings["buffer_records"][record["kind"]]["operations"][record["operation"]])

    def domain(name: str, kind: str = "") -> Iterator[tuple[Record, int]]:
        wanted = (
            one for one in traced.get(name, ()) if kind in strings["buffer_records"][one["kind"]]["kind"]
        )
        return ((one, one["correlation_id"]["internal"]) for one in wanted)

    launches = [*(one["dispatch_data"] for one in counted), *traced.get("kernel_dispatch", ())]
    by_id = {one["dispatch_info"]["dispatch_id"]: one for one in launches}
    names = {counter["id"]["handle"]: counter["name"] for counter in process.get("counters", ())}
    messages = {message["key"]: message["value"] for message in strings.get("marker_api", ())}
    tables = {
        "dispatches": (_dispatch(one, symbols) for one in by_id.values()),
        "counts": (row for one in counted for row in _counts(one, names)),
        "transfers": (
            (
                call,
                _stream(one),
                one["bytes"],
                operation(one),
                *(str(one[f"{end}_agent_id"]["handle"]) for end in ("src", "dst")),
                *_times(one),
            )
            for one, call in domain("memory_copy")
        ),
        "host_calls": (
            (call, one["thread_id"], operation(one), *_times(one))
            for one, call in domain("hip_api", "HIP_RUNTIME")
        ),
        "markers": (
            (one["thread_id"], messages.get(call), *_times(one))
            for one, call in domain("marker_api", "MARKER_CORE")
        ),
        "memory": (
            (
                str(one["agent_id"]["handle"]),
                str(one["address"]),
                one["allocation_size"],
                operation(one).endswith("FREE"),
                *_times(one),
            )
            for one, _ in domain("memory_allocation")
        ),
    }
    for table, rows in tables.items():
        staging.add_rows(table, source, rows)


def read_json_file(staging: Staging, path: Path) -> None:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise GputimeError(
            f"{path} has {units.size(size)}, and gputime reads JSON of up to {units.size(MOST_BYTES)}. Have "
            "rocprofv3 write --output-format rocpd or csv."
        )
    for process in json.loads(path.read_bytes())[ROOT]:
        _read_process(staging, process)
