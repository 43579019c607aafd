"""--counters on the fake GPU. tests/gpu/test_exact_counters.py has the twins."""

import csv
import fcntl
import os
import signal
from pathlib import Path

import pytest

from support import (
    assert_refused,
    build,
    by_name,
    gputime,
    measured_of,
    on_fake,
    one_line,
    output_of,
    query,
    record,
    script,
)


@pytest.fixture
def run(fake_gpu):
    return lambda options, source, **env: record(
        *options.split(), *script("on_cuda", source), env={**fake_gpu, **env}
    )


# The launches of `work` take 1, 2, … 9 ms.
NINE_LAUNCHES = "begin(); [launch(kernel('work', ns=ms * 1_000_000)) for ms in range(1, 10)]; wait()"


def test_each_kernel_gets_the_default_set_and_a_verdict(run):
    done = run(
        "--counters",
        """
        begin()
        launch(kernel("streaming", ns=1_000_000))
        launch(kernel("slow", ns=2_000_000))
        launch(kernel("lonely", ns=500_000), grid=1)
        """,
    )
    summary = done.summary
    assert (summary["complete"], summary["dropped"], summary["passes"]) == (True, 0, 1)
    kernels = by_name(summary["kernels"])
    assert kernels["streaming"]["metrics"] == pytest.approx(
        {
            "time_ns": 1e6,
            "cycles": 2e6,
            **dict.fromkeys(["sm_activity", "sm_activity_least", "sm_activity_most", "ipc"], 1),
            "achieved_occupancy": 0.5,
            "instructions": 264e6,
            **dict.fromkeys(["instructions_least", "instructions_most"], 2e6),
            "dram_read_bytes": 3e9,
            "dram_use": 0.75,
            "active_lanes": 16,
            **dict.fromkeys(["dram_write_bytes", "tensor_use", "l2_use", "fp64_use"], 0),
        }
    )
    assert {name: kernel["verdict"]["bound"] for name, kernel in kernels.items()} == {
        "streaming": "memory",
        "slow": "latency",
        "lonely": "size",
    }
    assert "Bound by memory: DRAM at 75% of peak." in done.screen
    assert "Too small: 1 block for 132 SMs" in done.screen
    assert max(map(len, done.screen.splitlines())) <= 80
    (row,) = csv.DictReader(output_of("report", "--kernel", "lonely", "--format", "csv").splitlines())
    assert (row["bound"], float(row["cycles"])) == ("size", 1e6)


def test_metrics_can_be_pivoted_in_a_query(run):
    done = run("--counters", NINE_LAUNCHES)
    rows = query(done.capture, "PIVOT metrics ON name USING first(value) ORDER BY call")
    assert [row["cycles"] for row in rows] == [4e6, 6e6, 8e6]


def test_times_under_counters_are_not_given_as_the_programs_own(run):
    done = run("--counters --skip 5", NINE_LAUNCHES)
    assert done.summary["provenance"]["gpu_ns"] == "estimated"
    assert "not the program's own" in one_line(done.screen)
    assert "GPU busy" not in done.screen
    assert "not the program's own" in gputime("report", "--by", "launch").stderr
    assert query(
        done.capture, "SELECT alone, count(*) AS n, count(cpu_ns) AS timed FROM kernels GROUP BY 1 ORDER BY 1"
    ) == [
        {"alone": False, "n": 5, "timed": 5},
        {"alone": True, "n": 4, "timed": 0},
    ]


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("", [2, 3, 4]),
        ("--launches 1", [2]),
        ("--launches all", list(range(1, 10))),
        ("--skip 0 --launches 2", [1, 2]),
        ("--skip 7", [8, 9]),
        ("--skip 9", []),
    ],
)
def test_skip_and_launches_choose(run, options, chosen):
    done = run(f"--counters {options}", NINE_LAUNCHES)
    times = query(done.capture, "SELECT value / 1e6 AS ms FROM metrics WHERE name = 'time_ns' ORDER BY call")
    assert [row["ms"] for row in times] == chosen
    assert measured_of(done.summary) == {"work": (len(chosen), 9)}
    assert (f"{len(chosen)} of 9" if chosen else "Not measured: work. None of its launches") in done.screen


def test_a_launch_looks_the_same_measured_or_traced_and_few_run_alone_for_nothing(run):
    source = (
        "begin(); [launch(kernel('work', registers=40, shared=64), shared=32, stream=2) for _ in "
        "range(99)]; wait()"
    )
    done = run("--counters", source)
    assert (measured_of(done.summary), done.summary["kernels"][0]["shape_count"]) == ({"work": (3, 99)}, 1)
    (row,) = query(done.capture, "SELECT stream, count(*) FILTER (alone) AS alone FROM kernels GROUP BY ALL")
    assert 4 <= row["alone"] <= 24


def test_each_shape_is_measured_and_batches_join_up(run):
    source = (
        "begin(); [launch(kernel('work', ns=grid), grid=grid) for grid in range(1, 401) for _ in range(2)]"
    )
    done = run("--counters", source)
    assert measured_of(done.summary) == {"work": (400, 800)}
    assert all(
        shape["metrics"]["time_ns"] == shape["grid"][0] for shape in done.summary["kernels"][0]["shapes"]
    )


@pytest.mark.parametrize(
    ("options", "measured"),
    [
        ("", {"plain", "render"}),
        (r"--kernel render\(float", {"render"}),
        ("--kernel nccl", {"ncclDevKernel"}),
    ],
)
def test_what_is_not_measured_is_listed_with_the_reason(run, options, measured):
    source = """
        begin()
        launch(kernel("plain"))
        assert launch(kernel("plain"), block=2048) == 1
        launch(kernel("_Z6renderPfi"))
        cuda.cuStreamBeginCapture_v2(None, 0), launch(kernel("captured")), cuda.cuStreamEndCapture(None, None)
        launch(kernel("plain"))
        cuda.fakeLaunchGraph((c_void_p * 1)(kernel("node")), 1)
        launch(kernel("ncclDevKernel"))
        wait()
    """
    summary = run(f"--counters {options}", source).summary
    reasons = {kernel["name"]: kernel["unmeasured"] for kernel in summary["kernels"]}
    assert {name for name, reason in reasons.items() if reason is None} == measured
    assert "from a graph" in reasons["node"]
    assert (
        "--kernel does not match" in reasons["plain"] if options else "other GPUs" in reasons["ncclDevKernel"]
    )
    assert summary["complete"]


def test_a_communication_kernel_in_an_anonymous_namespace_is_left_alone(run):
    done = run("--counters", "begin(); launch(kernel('_ZN12_GLOBAL__N_110ncclKernelEv')); wait()")
    assert measured_of(done.summary) == {"ncclKernel": (0, 1)}


def test_a_range_chooses_launches(fake_gpu):
    program = build("ranges.cpp", *on_fake(fake_gpu))
    summary = record("--counters", "--range", "solve", program, env=fake_gpu).summary
    inside = dict.fromkeys(["in_nested", "in_other_thread", "in_started", "in_domain"], (1, 1))
    assert measured_of(summary) == {**inside, "outside": (0, 4)}


def test_metrics_take_nvprof_and_perfworks_names(run):
    names = "SM_Efficiency,active_cycles,,warp_execution_efficiency,sm__cycles_active"
    done = run(f"--metrics {names}", "begin(); launch(kernel('half', ns=1000), grid=66)")
    metrics = done.summary["kernels"][0]["metrics"]
    expected = {
        "sm_efficiency": 50,
        "active_cycles": 132_000,
        "warp_execution_efficiency": 50,
        "sm__cycles_active.avg": 1000,
        "sm__cycles_active.min": 0,
    }
    assert {name: metrics[name] for name in expected} == expected
    assert (done.summary["passes"], "sm_efficiency 50%" in done.screen) == (1, True)


def test_several_passes_replay_and_impossible_values_are_left_out(run):
    done = run("--metrics memory,l2_tex_hit_rate", "begin(); launch(kernel('work'))")
    metrics = done.summary["kernels"][0]["metrics"]
    assert done.summary["passes"] > 1
    assert "bank_conflicts" in metrics and "l2_tex_hit_rate" not in metrics
    assert "l2_tex_hit_rate above their maximum were left out" in one_line(done.screen)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--metrics sm_eficiency", ["Did you mean sm_efficiency"]),
        ("--metrics sm__cycle_active.avg", ["sm__cycles_active.avg"]),
        ("--metrics sm__cycles_active.mean", ["sm__cycles_active.sum"]),
        ("--metrics " + "ipc," * 301, ["takes 300"]),
        ("--metrics ,", ["empty"]),
        ("--metrics l2_global_load_bytes", ["GH100", "no counters for"]),
        ("--counters --launches 0", ["from 1, or all"]),
        ("--counters --kernel (", ["regular expression"]),
        ("--kernel work", ["Add --counters"]),
    ],
)
def test_bad_options_are_refused_before_the_program_starts(fake_gpu, options, words):
    assert_refused(gputime(*options.split(), "touch", "ran", env=fake_gpu), *words)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("env", "cause"), [({"FAKE_FORBIDDEN": "1"}, "ERR_NVGPUCTRPERM"), ({}, "DCGM")])
def test_without_the_counters_the_program_runs_and_the_cause_is_given(run, fake_gpu, env, cause):
    with Path(fake_gpu["FAKE_GPU"], "counters0").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        done = run("--counters", NINE_LAUNCHES, **env)
    assert (done.status, measured_of(done.summary)) == (0, {"work": (0, 9)})
    assert cause in done.screen and "45.0 ms" in done.screen


def test_a_quiet_run_that_measures_nothing_says_why(run):
    assert "ERR_NVGPUCTRPERM" in run("--quiet --counters", NINE_LAUNCHES, FAKE_FORBIDDEN="1").screen
    assert run("--quiet --counters", NINE_LAUNCHES).screen == ""


def test_a_launch_that_cannot_end_alone_is_named(run):
    done = run("--counters", "begin(); launch(kernel('_Z4meetv', ns=10**12))", GPUTIME_STALL_SECONDS="1")
    assert (done.status, done.summary["complete"]) == (-signal.SIGKILL, False)
    assert "The launch of meet() has not ended" in one_line(done.screen)


def test_earlier_work_that_does_not_end_costs_only_the_measurement(run):
    source = (
        "begin(); launch(kernel('server', ns=10**12), stream=1); launch(kernel('work')); time.sleep(0.01)"
    )
    done = run("--counters --kernel work", source, GPUTIME_STALL_SECONDS="1")
    assert (done.status, measured_of(done.summary)) == (0, {"work": (0, 1)})
    assert "The work before work has not ended" in one_line(done.screen)


def test_a_killed_program_keeps_its_counts(run):
    done = run("--counters", "begin(); launch(kernel('work')); time.sleep(1.5); os.kill(os.getpid(), 9)")
    assert measured_of(done.summary) == {"work": (1, 1)}


DRESSED_AS_NVIDIA = """
        del os.environ["OCL_ICD_FILENAMES"]  # the shim would see through the disguise
        import ctypes, pyopencl
        ctypes.CDLL("libcuda.so.1").fakeDressAsNvidia(ctypes.c_void_p(pyopencl.get_platforms()[0].int_ptr))
        from on_opencl import *
"""


def test_opencl_launches_are_measured_alone_but_never_behind_a_user_event(fake_gpu):
    source = """
        cl.enqueue_copy(queue, values, host)
        user_event = cl.UserEvent(context)
        cl.enqueue_marker(queue, wait_for=[user_event])
        tiled(queue, (256,), None, values)
        user_event.set_status(cl.command_execution_status.COMPLETE)
        launch(6)
        cl.enqueue_copy(queue, host, values)
        print(host.min(), host.max())
    """
    done = record(
        "--metrics",
        "elapsed_cycles_sm,gld_efficiency",
        *script("os.path", DRESSED_AS_NVIDIA + source),
        env=fake_gpu,
    )
    assert (done.stdout, measured_of(done.summary)) == ("6 6\n", {"add": (3, 6), "tiled": (0, 1)})
    kernels = by_name(done.summary["kernels"])
    assert "user event" in kernels["tiled"]["unmeasured"]
    metrics = kernels["add"]["metrics"]
    assert metrics["elapsed_cycles_sm"] == pytest.approx(132 * 2 * metrics["time_ns"], rel=0.01)
    assert done.summary["provenance"]["metrics"] == "sampled"
    assert "No value for gld_efficiency" in done.screen


def test_opencl_is_not_measured_beside_another_program(fake_gpu):
    source = f"""
        launch()
        open(os.environ["FAKE_GPU"] + "/pids0", "a").write("{os.getpid()}")
        tiled(queue, (256,), None, values).wait()
    """
    done = record("--counters", *script("os.path", DRESSED_AS_NVIDIA + source), env=fake_gpu)
    assert measured_of(done.summary) == {"add": (1, 1), "tiled": (0, 1)}
    assert "Another program used this GPU" in one_line(done.screen)


def test_a_device_without_counters_says_so():
    done = record("--counters", *script("on_opencl", "launch(2); queue.finish()"))
    assert (done.status, measured_of(done.summary)) == (0, {"add": (0, 2)})
    assert "NVIDIA GPUs only" in one_line(done.screen)
