"""--instructions and --hotspots on a real GPU, beside Nsight Compute."""

import re
import subprocess
import sys
from collections import defaultdict

import pytest

from peers import WORKLOADS, ncu_instructions
from support import (
    NVIDIA_OPENCL,
    TESTS,
    by_name,
    inspected,
    one_line,
    output_of,
    query,
    record,
    rows_of,
    script,
)

pytestmark = pytest.mark.gpu

STEP = [sys.executable, WORKLOADS / "step.py"]
NCU_COLUMNS = {
    "warp": "Instructions Executed",
    "thread": "Thread Instructions Executed",
    "thread_pred_on": "Predicated-On Thread Instructions Executed",
    "divergent_branches": "Divergent Branches",
    "global_sectors": "L2 Theoretical Sectors Global",
    "global_sectors_ideal": "L2 Theoretical Sectors Global Ideal",
    "shared_wavefronts": "L1 Wavefronts Shared",
    "shared_wavefronts_ideal": "L1 Wavefronts Shared Ideal",
}


def test_every_count_equals_ncus(program):
    counted = record("--instructions", program("known"), name="known")
    ours = defaultdict(list)
    for row in rows_of(counted.capture, "instruction"):
        ours[row["mangled_name"]].append(row)
    launches = [
        launch for launch in ncu_instructions(["./known"]).items() if "spin" not in launch[0]
    ]  # it reads a clock
    assert len(launches) == 5
    for symbol, theirs in launches:
        for our, their in zip(ours[symbol], theirs, strict=True):
            assert our["opcode"] in their["Source"]
            # ncu leaves out a column that is zero throughout.
            assert {name: our[name] for name in NCU_COLUMNS} == {
                name: int(their.get(column, 0)) for name, column in NCU_COLUMNS.items()
            }


def test_waste_is_found_on_its_lines(run):
    counted = run("known", options=["--instructions"])
    found = {finding["kind"]: finding["message"] for finding in counted.summary["findings"]}
    assert "known.cu line 15 touches 8 times the sectors it needs" in found["uncoalesced access"]
    assert re.search("line 2[02] has a 32-way bank conflict", found["bank conflict"])
    assert "line 30 leaves half the lanes idle in this loop" in found["idle lanes"]
    assert counted.summary["complete"] and counted.stdout == "no error\n"


@pytest.mark.parametrize("name", ["calls", "calls_apart"])
def test_callees_are_counted_and_results_stay(program, name):
    counted = record("--instructions", "--hotspots", program(name), name=name, stdin=subprocess.DEVNULL)
    assert counted.stdout == subprocess.check_output([program(name)], text=True) * 2
    kernels = by_name(counted.summary["kernels"])
    assert (kernels["first"]["instructions"]["launches"], kernels["second"]["calls"]) == (3, 10)
    stores = query(
        counted.capture, "SELECT * FROM instructions WHERE opcode = 'STL' AND warp > 0 AND line = 14"
    )
    assert {row["kernel"] for row in stores} == {"first", "second"}
    assert all(row["local_sectors"] == row["local_sectors_ideal"] > 0 for row in stores)
    samples = sum(row["samples"] or 0 for row in rows_of(counted.capture, "line") if row["line"] == 14)
    assert "samples have no place" in counted.screen if name == "calls_apart" else samples > 0


def test_each_kernel_of_a_training_step_has_counts():
    counted = record("--instructions", *STEP, name="step", env={"WARM": "0", "STEPS": "20"})
    kernels = counted.summary["kernels"]
    assert len(kernels) >= 42 and all(kernel["instructions"]["warp"] > 0 for kernel in kernels)
    assert counted.summary["complete"] and counted.status == 0
    opcodes = rows_of(counted.capture, "opcode")
    assert sum(row["warp"] for row in opcodes) == sum(kernel["instructions"]["warp"] for kernel in kernels)
    assert any("gemm" in row["kernel"] and row["opcode"] == "FFMA" and row["warp"] for row in opcodes)


def test_kernels_compiled_at_run_time_have_their_source():
    counted = record("--instructions", sys.executable, TESTS / "gpu/programs/jit.py", name="jit")
    rows = rows_of(counted.capture, "line")
    wasteful = {
        row["kernel"]: row["source"] for row in rows if row["global_sectors"] > row["global_sectors_ideal"]
    }
    assert "tl.load(values + at * 8)" in wasteful["from_triton"]
    assert "p[threadIdx.x * 8]" in wasteful["from_cupy"] and "p[threadIdx.x * 8]" in wasteful["from_nvrtc"]
    assert {"from_triton", "from_cupy", "from_nvrtc"} <= by_name(inspected(counted.capture)).keys()


@pytest.mark.parametrize(
    "options, way, expected",
    [
        ("--instructions", "beside", "before after"),
        ("--instructions", "reset", "before"),
        ("--instructions --kernel after", "reset", "after"),
        ("--hotspots", "beside", "before"),
        ("--hotspots", "reset", "before after"),
    ],
)
def test_a_second_context(program, options, way, expected):
    measured = record(*options.split(), program("contexts"), way, env={"GPUTIME_STALL_SECONDS": "2"})
    kernels = measured.summary["kernels"]
    assert measured.status == 0 and len(kernels) == 2
    assert {kernel["name"] for kernel in kernels if not kernel["unmeasured"]} == set(expected.split())


def test_modules_that_take_each_others_place(program):
    measured = record("--instructions", "--hotspots", program("reloads"), stdin=subprocess.DEVNULL)
    kernels = sorted(measured.summary["kernels"], key=lambda kernel: kernel["name"])
    for counts in ([one["instructions"]["warp"] for one in kernels], [one["samples"] for one in kernels]):
        assert [count / counts[0] for count in counts] == pytest.approx([1, 2, 3, 4], rel=0.1)
    assert len(inspected(measured.capture)) == 4


@pytest.mark.parametrize("depth", ["--instructions", "--hotspots"])
def test_launches_from_threads_and_graphs_do_not_stall(program, depth):
    measured = record(depth, program("launch"))
    assert measured.status == 0 and measured.summary["complete"]
    assert measured.summary["totals"]["launches"] >= 100_000


@pytest.mark.parametrize("depth", ["--instructions", "--hotspots"])
@pytest.mark.parametrize("name", ["device_fault", "exit_in_flight", "failed_launches", "graphs", "mutual"])
def test_hazards_end_as_they_do_alone(program, depth, name):
    alone = subprocess.run([program(name)], capture_output=True, text=True)
    measured = record(depth, program(name), env={"GPUTIME_STALL_SECONDS": "2"})
    assert (measured.status, measured.stdout) == (alone.returncode, alone.stdout)


def test_hotspots_name_lines_and_reasons(run):
    sampled = run("known", "1000", options=["--hotspots"])
    assert sampled.summary["complete"]
    spots = {}
    for spot in sampled.summary["hotspots"]:
        spots.setdefault(spot["kernel"], (spot["line"], next(iter(spot["stalls"]))))
    assert (
        spots["copy_strided"] == (15, "long_scoreboard") and spots["bank_conflict"][1] == "short_scoreboard"
    )
    assert spots["odd_lanes_loop"][0] == 30
    spin = by_name(sampled.summary["kernels"])["one_block_spin"]
    assert spin["samples"] == pytest.approx(1000 * 1_000_000 / 16384, rel=0.05)
    assert spin["median_ns"] == pytest.approx(
        by_name(run("known", "20").summary["kernels"])["one_block_spin"]["median_ns"], rel=0.02
    )


def test_hotspots_of_chosen_launches_and_imbalance(program):
    options = ["--hotspots", "--counters", "--kernel", "spin|strided", "--launches", "2"]
    sampled = record(*options, program("known"), "5", name="chosen", stdin=subprocess.DEVNULL)
    kernels = by_name(sampled.summary["kernels"])
    assert kernels["one_block_spin"]["samples"] == pytest.approx(2 * 1_000_000 / 16384, abs=4)
    assert kernels["bank_conflict"]["samples"] is None
    spin = by_name(rows_of(sampled.capture, "sm"), "kernel")["one_block_spin"]
    assert spin["instructions_least"] == 0
    assert spin["instructions_most"] == pytest.approx(spin["instructions_mean"] * spin["sms"])


def test_hotspots_of_many_launches():
    sampled = record("--hotspots", *STEP, name="step", env={"WARM": "0", "STEPS": "100"})
    assert sampled.summary["complete"] and sampled.status == 0
    assert all(kernel["samples"] for kernel in sampled.summary["kernels"][:20])
    assert "Compile with -lineinfo" in one_line(output_of("report", sampled.capture, "--by", "line"))


def test_hotspots_keep_off_another_samplers_counters(program):
    holder = """
import sys
from gputime.vendors.nvidia import nvml, perfworks, plan
chip, _ = perfworks.open_gpu(next(iter(nvml.gpus())))
perfworks.start_sampler(plan.for_timeline(chip), 10**8, 512)
print(flush=True), sys.stdin.read(), perfworks.end_sampler()
"""
    with subprocess.Popen(
        [sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        sampled = record("--hotspots", program("known"))
    assert sampled.status == 0 and "holds the counters" in sampled.summary["kernels"][0]["unmeasured"]


@pytest.mark.parametrize("depth", ["--instructions", "--hotspots"])
def test_opencl_runs_unmeasured(depth):
    measured = record(depth, *script("on_opencl", "large_copy(1 << 20, times=2)"), env=NVIDIA_OPENCL)
    assert measured.status == 0 and "is for CUDA kernels" in measured.summary["kernels"][0]["unmeasured"]
