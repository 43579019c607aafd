"""A HIP program on an MI210, with the files that rocprofv3's library would write of it at exit."""

import atexit
import contextlib
import csv
import itertools
import json
import os
import re
import time
from collections import Counter, defaultdict
from pathlib import Path

OPTIONS = json.loads(os.environ.get("FAKE_ROCPROF", "{}"))
CPU, GPU = "Agent 0", "Agent 2"
TIMES = "Start_Timestamp End_Timestamp"
RESOURCES = "LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count"
CALLS = f"Domain Function Process_Id Thread_Id Correlation_Id {TIMES}"
# Each file's switch and columns.
FILES = {
    "kernel_trace": (
        "kernel_trace",
        "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id "
        f"{TIMES} {RESOURCES} Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X Grid_Size_Y "
        "Grid_Size_Z",
    ),
    "counter_collection": (
        "pmc",
        "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id Kernel_Name "
        f"Workgroup_Size {RESOURCES} Counter_Name Counter_Value {TIMES}",
    ),
    "hip_api_trace": ("hip_runtime_trace", CALLS),
    "marker_api_trace": ("marker_trace", CALLS),
    "memory_copy_trace": (
        "memory_copy_trace",
        f"Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id {TIMES}",
    ),
    "memory_allocation_trace": (
        "memory_allocation_trace",
        f"Kind Operation Agent_Id Allocation_Size Address Correlation_Id {TIMES}",
    ),
    "agent_info": (
        "kernel_trace",
        "Node_Id Logical_Node_Id Agent_Type Simd_Count Wave_Front_Size Num_Xcc Cu_Count Array_Count "
        "Simd_Arrays_Per_Engine Simd_Per_Cu Gfx_Target_Version Gpu_Id Local_Mem_Size Name Product_Name",
    ),
}
# What each launch counts, besides its waves. Any other counter gives 1,000.
COUNTS = {
    "GRBM_GUI_ACTIVE": 100_000,
    "SQ_WAIT_INST_LDS": 160_000,
    "TCC_EA_RDREQ_sum": 4096,
    "TCC_EA_RDREQ_32B_sum": 0,
    "TCC_EA_WRREQ_sum": 2048,
    "TCC_EA_WRREQ_64B_sum": 2048,
}
rows, calls, dispatches, turns = defaultdict(list), itertools.count(1), itertools.count(1), Counter()
rows["agent_info"] = [
    [0, 0, "CPU", 0, 0, 1, 64, 0, 0, 0, 0, 0, 0, "EPYC", "EPYC"],
    [2, 2, "GPU", 416, 64, 1, 104, 8, 1, 4, 90010, 4711, 0, "gfx90a", "AMD Instinct MI210"],
]


def now():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


@contextlib.contextmanager
def call(name, domain="HIP_RUNTIME_API_EXT", file="hip_api_trace"):
    number, start = next(calls), now()
    yield number
    rows[file].append([domain, name, os.getpid(), os.getpid(), number, start, now()])


def marked(name):
    return call(name, "MARKER_CORE_RANGE_API", "marker_api_trace")


def lasting(ns):
    start = now()
    time.sleep(ns / 1e9)
    return [start, start + ns]


def is_counted(name):
    spans = [re.findall(r"\d+", text) for text in OPTIONS.get("kernel_iteration_range", ())]
    in_span = not spans or any(int(first) <= turns[name] <= int(last) for first, last in spans)
    return in_span and re.search(OPTIONS.get("kernel_include_regex", ""), name)


def dispatch(name, ns=50_000, threads=4096, vgprs=24, number=None):
    """As the OpenCL runtime makes them, with no call of HIP."""
    number, index, times, pid = number or next(calls), next(dispatches), lasting(ns), os.getpid()
    resources = [0, 0, vgprs, 0, 32]
    turns[name] += 1
    head = ["KERNEL_DISPATCH", GPU, 1, 0, pid, index, 7, name, number]
    rows["kernel_trace"].append([*head, *times, *resources, 256, 1, 1, threads, 1, 1])
    for counter in OPTIONS.get("pmc", ()) if is_counted(name) else ():
        value = {**COUNTS, "SQ_WAVES": threads // 64}.get(counter, 1000) * ("FAKE_ZEROS" not in os.environ)
        head = [number, index, GPU, 1, pid, pid, threads, 7, name, 256]
        if counter != os.environ.get("FAKE_UNKNOWN"):  # it skips a name that it does not know
            rows["counter_collection"].append([*head, *resources, counter, float(value), *times])


def hip_launch(name, **shape):
    with call("hipGetDevice"), call("hipLaunchKernel") as number:
        dispatch(name, number=number, **shape)


def hip_upload():
    with call("hipMemcpy") as number:
        row = ["MEMORY_COPY", "MEMORY_COPY_HOST_TO_DEVICE", 0, CPU, GPU, number, *lasting(20_000)]
        rows["memory_copy_trace"].append(row)


def hip_memory(address, size=0):
    """Without a size, it frees."""
    with call("hipMalloc" if size else "hipFree") as number:
        operation = f"MEMORY_ALLOCATION_{'ALLOCATE' if size else 'FREE'}"
        row = ["MEMORY_ALLOCATION", operation, GPU if size else "", size, f"0x{address:016x}", number]
        rows["memory_allocation_trace"].append(row + lasting(1000))


@atexit.register
def write_files():
    for name, (switch, columns) in FILES.items():
        if OPTIONS.get(switch) and rows[name]:
            Path(OPTIONS["folder"]).mkdir(parents=True, exist_ok=True)
            prefix = OPTIONS["name"].replace("%pid%", str(os.getpid()))
            with Path(OPTIONS["folder"], f"{prefix}_{name}.csv").open("w") as file:
                writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
                writer.writerows([columns.split(), *rows[name]])
