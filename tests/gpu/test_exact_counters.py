"""--counters on the real GPU. tests/test_counters.py has the twins on the fake."""

import signal
import subprocess

import pytest

from peers import WORKLOADS, ncu_launches
from support import MIB, NVIDIA_OPENCL, by_name, calls_of, measured_of, one_line, query, record, script

pytestmark = pytest.mark.gpu


def test_known_equals_ncu(program):
    done = record("--counters", program("known"), name="known_counted")
    assert (done.stdout, done.summary["complete"], done.summary["passes"]) == ("no error\n", True, 1)
    ours = by_name(done.summary["kernels"], "mangled_name")
    names = [
        "smsp__inst_executed.sum",
        "sm__warps_active.avg.pct_of_peak_sustained_active",
        "dram__bytes_read.sum",
    ]
    for symbol, (instructions, occupancy, read_bytes) in ncu_launches(["./known"], names):
        metrics = ours.pop(symbol)["metrics"]
        print(symbol, instructions, occupancy, read_bytes, metrics)
        if "spin" not in symbol:  # it loops for as long as its clock says
            assert metrics["instructions"] == instructions
        assert metrics["achieved_occupancy"] == pytest.approx(occupancy / 100, abs=0.03)
        assert metrics["dram_read_bytes"] == pytest.approx(read_bytes, rel=0.02, abs=100_000)
    assert not ours

    kernels, sm_count = by_name(done.summary["kernels"]), done.summary["devices"][0]["sm_count"]
    spin = kernels["one_block_spin"]["metrics"]
    assert spin["cycles"] == pytest.approx(1_000_000, rel=0.01)
    assert spin["sm_activity"] * sm_count == pytest.approx(1, rel=0.01)
    assert (spin["sm_activity_least"], round(spin["sm_activity_most"], 1)) == (0, 1)
    assert kernels["odd_lanes_loop"]["metrics"]["active_lanes"] == pytest.approx(16, abs=0.2)
    assert kernels["one_block_spin"]["verdict"]["bound"] == "size"
    assert kernels["copy_strided"]["verdict"]["bound"] == "memory"


def test_nvprof_names_in_several_passes(program):
    names = "sm_efficiency,active_cycles,elapsed_cycles_sm,branch_efficiency,gld_efficiency"
    done = record(
        "--metrics",
        f"{names},warp_execution_efficiency,memory,roofline",
        program("known"),
        name="known_counted",
    )
    assert done.summary["passes"] > 1
    assert (set(calls_of(done.summary).values()), done.summary["complete"]) == ({1}, True)
    metrics = {kernel["name"]: kernel["metrics"] for kernel in done.summary["kernels"]}
    assert (metrics["copy_coalesced"]["gld_efficiency"], metrics["copy_strided"]["gld_efficiency"]) == (
        100,
        12.5,
    )
    assert metrics["odd_lanes_loop"]["warp_execution_efficiency"] == pytest.approx(50, abs=1)
    assert metrics["odd_lanes_loop"]["branch_efficiency"] < 100
    assert metrics["odd_lanes_loop"]["flop_count_sp"] == 2 * 1000 * 4096 * 128
    assert metrics["bank_conflict"]["bank_conflicts"] == pytest.approx(2 * 31 * 65536, rel=0.05)
    assert metrics["one_block_spin"]["active_cycles"] == pytest.approx(1_000_000, rel=0.01)


@pytest.mark.parametrize("options", [["--counters"], ["--metrics", "branch_efficiency"]])
def test_graphs_threads_and_resets_keep_their_results(program, options):
    done = record(*options, program("mixed"), name="mixed_counted")
    assert (done.status, done.stdout) == (0, subprocess.check_output("./mixed", text=True))
    assert measured_of(done.summary) == {
        "add": (3, 10),
        "threaded": (3, 20),
        "in_range": (1, 2),
        "after_reset": (1, 1),
        "in_graph": (0, 9),
        "ncclDevKernel_AllReduce": (0, 9),
    }
    assert done.summary["complete"]
    assert {kernel["shape_count"] for kernel in done.summary["kernels"]} == {1}
    assert query(done.capture, "SELECT count(DISTINCT stream) AS n FROM kernels WHERE name LIKE '%add%'") == [
        {"n": 1}
    ]


def test_a_range_chooses_launches(program):
    summary = record(
        "--counters", "--range", "solve", "--launches", "all", program("mixed"), name="mixed_counted"
    ).summary
    assert {name for name, (measured, _) in measured_of(summary).items() if measured} == {"in_range"}


def test_kernels_that_wait_for_each_other_end_in_a_message(program):
    done = record("--counters", program("mutual"), env={"GPUTIME_STALL_SECONDS": "2"})
    assert done.status == -signal.SIGKILL
    assert "The launch of meet(int) has not ended" in one_line(done.screen)


def test_a_launch_that_earlier_work_waits_for_is_let_through(program):
    done = record("--counters", "--skip", "1", program("mutual"), env={"GPUTIME_STALL_SECONDS": "1"})
    assert (done.status, measured_of(done.summary)) == (0, {"meet": (0, 2)})
    assert done.summary["kernels"][0]["max_ns"] < 5e9


def test_either_cupti_measures_or_says_why_not(run):
    """CUPTI 12.9 counts nothing on driver 580."""
    done = run("mixed", options=["--counters"])
    assert (done.stdout, done.summary["totals"]["launches"] + done.summary["dropped"]) == (
        "50 cudaSuccess\n",
        51,
    )
    assert all(kernel["metrics"] or kernel["unmeasured"] for kernel in done.summary["kernels"])


@pytest.mark.parametrize("name", ["device_fault", "failed_launches", "linked_to_cupti"])
def test_programs_that_go_wrong_end_as_they_would(program, name):
    bare = subprocess.run(program(name), capture_output=True, text=True)
    done = record("--counters", program(name), name=name)
    assert (done.status, done.stdout) == (bare.returncode, bare.stdout)


def test_verdicts_and_samples_agree_with_the_counters(program):
    counted = by_name(record("--counters", program("bounds"), "2", name="bounds_counted").summary["kernels"])
    assert {name: kernel["verdict"]["bound"] for name, kernel in counted.items()} == {
        "streaming": "memory",
        "arithmetic": "compute",
        "matrices": "compute",
        "chasing": "latency",
    }
    for kernel in record(program("bounds"), "5", name="bounds").summary["kernels"]:
        exact = counted[kernel["name"]]["metrics"]
        print(kernel["sampled"], exact)
        assert kernel["sampled"]["ipc"] == pytest.approx(exact["ipc"], abs=0.1)  # with tracing's instructions
        for name in ("sm_activity", "achieved_occupancy", "tensor_use", "dram_use"):
            assert kernel["sampled"][name] == pytest.approx(
                exact[name], abs=0.08
            )  # they miss its start and its tail


def test_kernels_lie_under_their_roofs(program):
    kernels = by_name(record("--metrics", "roofline", program("bounds"), name="roofline").summary["kernels"])
    arithmetic, matrices = (kernels[name]["metrics"] for name in ("arithmetic", "matrices"))
    print(arithmetic, matrices)
    assert arithmetic["flops_use_fp32"] == pytest.approx(arithmetic["fp32_use"], abs=0.05)
    assert matrices["tensor_flops_fp16"] == 2 * 16**3 * 4000 * 8192 * 8
    assert 0.2 < matrices["tensor_flops_use_fp16"] < matrices["tensor_use"]


def test_every_launch_of_a_training_step():
    options, env = ["--counters", "--launches", "all"], {"WARM": "0", "STEPS": "1"}
    summary = record(*options, "python3", WORKLOADS / "step.py", name="step_counted", env=env).summary
    assert summary["complete"] and summary["totals"]["launches"] > 400
    assert all(
        kernel["measured_launches"] == kernel["calls"] and kernel["verdict"] for kernel in summary["kernels"]
    )


def test_opencl_launches_are_measured_alone():
    source = """
        user_event = cl.UserEvent(context)
        launch(wait_for=[user_event])
        user_event.set_status(cl.command_execution_status.COMPLETE)
        large_copy(1 << 28, times=6)
    """
    done = record("--counters", *script("on_opencl", source), name="opencl_counted", env=NVIDIA_OPENCL)
    assert measured_of(done.summary) == {"copy": (3, 6), "add": (0, 1)}
    copy = by_name(done.summary["kernels"])["copy"]
    print(copy["metrics"])
    assert copy["metrics"]["dram_read_bytes"] == pytest.approx(256 * MIB, rel=0.02)
    assert copy["metrics"]["instructions"] / (1 << 19) == pytest.approx(
        round(copy["metrics"]["instructions"] / (1 << 19)), abs=0.1
    )
    assert (copy["verdict"]["bound"], copy["metrics"]["sm_activity"] > 0.8) == ("memory", True)
    assert query(done.capture, "SELECT count(*) AS alone FROM kernels WHERE alone") == [{"alone": 4}]
