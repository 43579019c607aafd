"""The same two launches and one copy, in each format that AMD's profilers write."""

import json
import sqlite3
from pathlib import Path

import pytest

from support import assert_refused, gputime, summary_of

T = 5_123_456_789_012_345
AGENT = {"gfx_target_version": 90402, "cu_count": 304, "wave_front_size": 64, "num_xcc": 8, "gpu_id": 9}
NAME = "void blur<2, true>(float*, int)"
TIMES = [(T + 1001, T + 3001), (T + 5003, T + 9003)]
COLUMNS = (
    "Kind,Agent_Id,Queue_Id,Dispatch_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,"
    "LDS_Block_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,"
    "Grid_Size_X,Grid_Size_Y,Grid_Size_Z"
)
TRACE = f"{COLUMNS}\n" + "".join(
    f'KERNEL_DISPATCH,Agent 2,1,{n},"{NAME}",{n},{start},{stop},1024,120,8,48,64,4,1,640,8,1\n'
    for n, (start, stop) in enumerate(TIMES, 1)
)


def as_csv(trace=TRACE, encoding="utf-8"):
    Path("out").mkdir()
    Path("out/7_kernel_trace.csv").write_bytes(trace.encode(encoding))
    values = ",".join(map(str, AGENT.values()))
    Path("out/7_agent_info.csv").write_text(f"Node_Id,Agent_Type,{','.join(AGENT)}\n2,GPU,{values}\n")
    return "out"


def as_json():
    def timed(number, start, stop, **fields):
        about = {"thread_id": 7, "correlation_id": {"internal": number}, "stream_id": {"handle": 0}}
        return {**about, "start_timestamp": start, "end_timestamp": stop, **fields}

    launch = {
        **{"agent_id": {"handle": 22}, "queue_id": {"handle": 1}, "kernel_id": 3},
        **{"private_segment_size": 0, "group_segment_size": 1024},
        **{"workgroup_size": {"x": 64, "y": 4, "z": 1}, "grid_size": {"x": 640, "y": 8, "z": 1}},
    }
    symbol = {
        **{"kernel_id": 3, "kernel_name": "_Z4blurILi2ELb1EEvPfi.kd", "formatted_kernel_name": NAME},
        **{"arch_vgpr_count": 120, "accum_vgpr_count": 8, "sgpr_count": 48, "group_segment_size": 512},
    }
    ends = {"src_agent_id": {"handle": 20}, "dst_agent_id": {"handle": 22}}
    kinds = {
        "HIP_RUNTIME_API": "hipLaunchKernel",
        "MEMORY_COPY": "MEMORY_COPY_HOST_TO_DEVICE",
        "MARKER_CORE_API": "roctxRangePushA",
    }
    process = {
        "metadata": {"pid": 7},
        "agents": [{"id": {"handle": 20}, "type": 1}, {"id": {"handle": 22}, "type": 2, **AGENT}],
        "kernel_symbols": [symbol],
        "strings": {
            "buffer_records": [{"kind": kind, "operations": [name]} for kind, name in kinds.items()],
            "marker_api": [{"key": 4, "value": "step"}],
        },
        "buffer_records": {
            "kernel_dispatch": [
                timed(n, *times, dispatch_info={**launch, "dispatch_id": n})
                for n, times in enumerate(TIMES, 1)
            ],
            "hip_api": [timed(1, T + 100, T + 400, kind=0, operation=0)],
            "memory_copy": [timed(3, T + 10, T + 90, kind=1, operation=0, bytes=4096, **ends)],
            "marker_api": [timed(4, T + 95, T + 500, kind=2, operation=0)],
        },
    }
    Path("7_results.json").write_text(json.dumps({"rocprofiler-sdk-tool": [process]}))
    return "7_results.json"


def rocpd_rows():
    sizes = {"workgroup_size": (64, 4, 1), "grid_size": (640, 8, 1)}
    launch = {
        f"{name}_{axis}": n for name, size in sizes.items() for axis, n in zip("xyz", size, strict=True)
    }
    launch |= {"agent_id": 2, "kernel_id": 3, "queue_id": 1, "stream_id": 0}
    launch |= {"group_segment_size": 1024, "private_segment_size": 0}
    texts = ["HIP_RUNTIME_API_EXT", "hipLaunchKernel", "MEMORY_COPY_HOST_TO_DEVICE", "MARKER_CORE_RANGE_API"]
    names = {"display_name": NAME, "kernel_name": "_Z4blurILi2ELb1EEvPfi.kd"}
    counts = {"arch_vgpr_count": 120, "accum_vgpr_count": 8, "sgpr_count": 48, "group_segment_size": 512}
    copy = {"name_id": 2, "size": 4096, "src_agent_id": 0, "dst_agent_id": 2, "stream_id": 0, "event_id": 3}
    return {
        "string": [{"id": number, "string": text} for number, text in enumerate(texts)],
        "info_node": [{"id": 1, "hostname": "node7"}],
        "info_process": [{"pid": 7, "nid": 1, "command": "./app --key secret"}],
        "info_thread": [{"id": 1, "tid": 7}],
        "info_agent": [
            {"id": 2, "type": "GPU", "name": "gfx942", "product_name": "", "extdata": json.dumps(AGENT)}
        ],
        "info_kernel_symbol": [{"id": 3, **names, **counts}],
        "info_pmc": [{"id": 1, "name": "SQ_WAVES"}],
        "pmc_event": [{"event_id": 99, "pmc_id": 1, "value": 0}],
        "event": [
            {"id": n, "stack_id": n, "category_id": 3 * (n == 4), "extdata": '{"message": "step"}'}
            for n in range(1, 5)
        ],
        "kernel_dispatch": [
            {"dispatch_id": n, "event_id": n, "start": start, "end": stop, **launch}
            for n, (start, stop) in enumerate(TIMES, 1)
        ],
        "region": [
            {"tid": 1, "name_id": 1, "event_id": 1, "start": T + 100, "end": T + 400},
            {"tid": 1, "name_id": 1, "event_id": 4, "start": T + 95, "end": T + 500},
        ],
        "memory_copy": [{"start": T + 10, "end": T + 90, **copy}],
        "memory_allocate": [
            {
                "agent_id": 2,
                "type": "ALLOC",
                "level": "REAL",
                "address": 1,
                "size": 99,
                "start": T,
                "end": T + 5,
            }
        ],
    }


def as_rocpd():
    with sqlite3.connect("7_results.db") as file:
        for table, rows in rocpd_rows().items():
            columns = ", ".join(f'"{name}"' for name in rows[0])
            file.execute(f"CREATE TABLE rocpd_{table}_0a_1b ({columns})")
            file.executemany(f"INSERT INTO rocpd_{table}_0a_1b VALUES (:{', :'.join(rows[0])})", rows)
    return "7_results.db"


def assert_has_the_launches(summary):
    ((kernel,), (device,)) = summary["kernels"], summary["devices"]
    assert (kernel["name"], kernel["calls"], kernel["gpu_ns"]) == ("blur<2, true>", 2, 6000)
    assert (kernel["registers"], kernel["shared_bytes"], kernel["occupancy"]) == (128, 1024, 0.5)
    assert (kernel["shapes"][0]["grid"], device["arch"], device["sm_count"]) == ([10, 2, 1], "gfx942", 304)
    assert summary["imported"] and summary["complete"]


@pytest.mark.parametrize("write", [as_json, as_rocpd])
def test_a_whole_process_in_one_file(write):
    summary = summary_of(write())
    assert_has_the_launches(summary)
    assert [(copy["direction"], copy["bytes"]) for copy in summary["copies"]] == [("host to device", 4096)]
    assert [(one["name"], one["gpu_ns"]) for one in summary["ranges"]] == [("step", 2000)]
    assert "secret" not in json.dumps(summary) and summary_of(".")["kernels"] == summary["kernels"]


def reordered(trace):
    return "".join(f"{line.partition(',')[2]},{line.partition(',')[0]}\n" for line in trace.splitlines())


@pytest.mark.parametrize(
    "trace",
    [
        TRACE,
        "\ufeff" + TRACE.replace("\n", "\r\n"),
        TRACE.replace(", ", "\0").replace(",", ";").replace("\0", ", "),
        TRACE + "," * 17 + "\n",
        reordered(TRACE),
        TRACE.replace("void ", "void\xa0", 1),
    ],
    ids=["clean", "windows", "semicolons", "empty row", "reordered", "no-break space"],
)
def test_csv_as_it_is_saved(trace):
    assert_has_the_launches(summary_of(as_csv(trace)))


@pytest.mark.parametrize(
    ("trace", "encoding", "word"),
    [
        (TRACE.replace(str(T + 1001), "5.12346E+15"), "utf-8", "spreadsheet"),
        (TRACE.replace("End_Timestamp", "Ende"), "utf-8", "End_Timestamp"),
        (TRACE, "utf-16", "UTF-8"),
    ],
    ids=["rounded", "renamed", "utf-16"],
)
def test_csv_that_lost_its_meaning_is_refused(trace, encoding, word):
    assert_refused(gputime("report", as_csv(trace, encoding)), word)


@pytest.mark.parametrize("write", [as_json, as_rocpd])
def test_a_cut_file_is_refused(write):
    path = Path(write())
    path.write_bytes(path.read_bytes()[:700])
    assert_refused(gputime("report", path), path.name, "damaged")
