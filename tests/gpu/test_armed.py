"""CUDA_PROFILE=1 on the real driver."""

import sys
from pathlib import Path

import pytest

from peers import ncu_launches, nsys_kernels, nsys_profile
from support import MIB, armed, calls_of, log_rows, methods_in, output_of, run_armed, summary_of

pytestmark = pytest.mark.gpu

KNOWN = [
    "memcpyHtoD",
    "_Z14copy_coalescedPKfPf",
    "_Z12copy_stridedPKfPf",
    "_Z13bank_conflictPf",
    "_Z14odd_lanes_loopPfi",
    "_Z14shared_limitedPfi",
    "_Z14one_block_spinx",
    "memcpyDtoH",
]


@pytest.mark.parametrize("csv", ["0", "1"])
@pytest.mark.parametrize("way", ["shell", "main", "plug-in"])
def test_the_log_of_known(program, way, csv):
    command = {
        "shell": ["env", "CUDA_PROFILE=1", program("known")],
        "main": [program("sets_variable")],
        "plug-in": [program("plugin_host"), program("plugin.so")],
    }[way]
    done, rounds = run_armed(*command, CUDA_PROFILE_CSV=csv), 2 if way == "plug-in" else 1
    logs = sorted(Path().glob("cuda_profile_*"))
    print(logs[0].read_text())
    assert (done.returncode, done.stdout) == (0, "no error\n" * rounds)
    assert done.stderr == "".join(f"gputime: the log is {log.resolve()}\n" for log in logs)
    assert [method for log in logs for method in methods_in(log)] == KNOWN * rounds
    assert logs[0].read_text().splitlines()[1].startswith("# CUDA_DEVICE 0 NVIDIA")
    assert [row.get("occupancy") for row in log_rows()[:8]] == [
        None,
        "1.000",
        "1.000",
        "0.500",
        "1.000",
        "0.125",
        "0.500",
        None,
    ]
    assert all(float(row["gputime"]) > 0 and float(row["cputime"]) > 0 for row in log_rows())
    assert not list(Path().glob("*.gputime"))


def test_the_columns_and_counters_of_a_config_file(program):
    counters = "active_cycles active_warps inst_executed gld_request gst_request branch"
    counters += " divergent_branch threads_launched"
    columns = (
        "gridsize3d threadblocksize regperthread cacheconfigexecuted memtransfersize memtransferhostmemtype"
    )
    Path("config").write_text("\n".join(f"{counters} {columns}".split()))
    done = run_armed(program("known"), CUDA_PROFILE="1", CUDA_PROFILE_CONFIG="config")
    print(Path("cuda_profile_0.log").read_text())
    assert (done.stderr.count("\n"), methods_in()) == (1, KNOWN)
    copy, coalesced, _, _, odd, _, spin, _ = log_rows()
    assert (copy["memtransfersize"], copy["memtransferhostmemtype"]) == (str(64 * MIB), "0")
    assert (coalesced["gridsize"], coalesced["threadblocksize"]) == ("65536, 1, 1", "256, 1, 1")
    warps = (1 << 24) // 32
    assert [int(coalesced[name]) for name in ("gld_request", "gst_request", "threads_launched")] == [
        warps,
        warps,
        32 * warps,
    ]
    assert (int(coalesced["divergent_branch"]), int(odd["divergent_branch"])) == (0, 4096 * 8)
    assert int(odd["branch"]) > 1000 * 4096 * 8
    assert int(spin["active_cycles"]) == pytest.approx(1_000_000, rel=0.01)


@pytest.mark.parametrize("options", ["--callers", "--counters", "--instructions", "--hotspots"])
def test_a_capture_at_each_depth_as_well(program, options):
    done = run_armed(program("known"), CUDA_PROFILE="1", GPUTIME_OPTIONS=f"-o deep.gputime {options}")
    summary = summary_of("deep.gputime")
    assert (summary["complete"], len(calls_of(summary))) == (True, 6)
    assert "Saved deep.gputime" in done.stderr
    slowest = summary["kernels"][0]
    found = {
        "--counters": slowest["metrics"],
        "--instructions": slowest["instructions"],
        "--hotspots": slowest["samples"],
    }
    assert found.get(options, summary["totals"]["sm_activity"])
    assert output_of("report", "deep.gputime", "--format", "legacy") == Path("cuda_profile_0.log").read_text()


def test_opencl_on_the_gpu(tmp_path):
    (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    done = run_armed(
        sys.executable, "-m", "gputime.demo.opencl", CUDA_PROFILE="1", OCL_ICD_VENDORS=str(tmp_path)
    )
    assert done.stderr.count("\n") == 1
    assert methods_in("opencl_profile_0.log").count("smooth") == 20


def test_armed_but_off_loads_no_cupti_and_leaves_nsight_working(program):
    source = "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"
    source += "; print({line.split()[-1] for line in open('/proc/self/maps')})"
    maps = run_armed(sys.executable, "-c", source).stdout
    assert "libgputime.so" in maps and "cupti" not in maps
    nsys_profile([program("known")], "peer", armed())
    assert sorted(nsys_kernels("peer")) == sorted(KNOWN[1:-1])
    assert [
        name for name, _ in ncu_launches([program("known")], ["sm__cycles_elapsed.avg"], armed())
    ] == KNOWN[1:-1]


def test_nothing_is_harmed_once_gputime_is_uninstalled(program):
    gone = [
        f"{name}={value.replace('libgputime', 'gone')}"
        for name, value in armed().items()
        if "libgputime" in value
    ]
    done = run_armed("env", *gone, program("pauses"), "0")
    assert (done.returncode, done.stderr) == (7, "the program ends\n")
    assert run_armed("env", *gone, program("pauses")).returncode == 0
