"""--instructions, --hotspots and runs of several depths, on the fake CUPTI with real cubins."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from peers import WORKLOADS
from support import (
    TESTS,
    assert_refused,
    by_name,
    folder_of,
    gputime,
    inspected,
    measured_of,
    nvcc,
    one_line,
    output_of,
    query,
    record,
    rows_of,
    script,
)

STRIDED, CONFLICT = "_Z12copy_stridedPKfPf", "_Z13bank_conflictPf"


@pytest.fixture
def run(fake_gpu, cubins):
    prelude = (
        f"begin(); cubin = open({str(cubins / 'known.cubin')!r}, 'rb').read()\n"
        f"strided, conflict = (compiled(name, cubin, 15, 200_000) for name in {(STRIDED, CONFLICT)})\n"
    )

    def recorded(options, source, env=None, **more):
        command = script("on_cuda", prelude + source + "\nwait()")
        more.setdefault("stdin", subprocess.DEVNULL)
        return record(*options.split(), *command, env={**fake_gpu, **(env or {})}, **more)

    return recorded


def test_a_few_launches_are_counted_and_the_total_is_an_estimate(run):
    counted = run("--instructions", "for _ in range(10): launch(strided, 4, 32)\nlaunch(strided, 100, 32)")
    [kernel] = counted.summary["kernels"]
    assert (kernel["measured_launches"], kernel["calls"]) == (4, 11)
    warp = 15 * (3 * 4 + 100)
    assert (kernel["instructions"]["warp"], kernel["instructions"]["thread"]) == (warp, 16 * warp)
    assert counted.summary["totals"]["warp_instructions"] == 15 * (10 * 4 + 100)
    assert counted.summary["provenance"]["warp_instructions"] == "estimated"
    assert "counted in 4 of 11 launches. The program executed an estimated" in one_line(counted.screen)
    assert kernel["histograms"]["active_lanes"] == {"16": warp}
    assert counted.summary["complete"]


def test_all_launches_give_an_exact_total(run):
    counted = run("--instructions --launches all", "for _ in range(50): launch(strided, 4, 32)")
    assert counted.summary["provenance"]["warp_instructions"] == "measured"
    assert "executed 3,000 warp instructions" in one_line(counted.screen)


def test_what_is_not_known_is_null(run):
    summary = run("--instructions", "launch(strided)").summary
    [kernel] = summary["kernels"]
    assert kernel["instructions"]["global_sectors"] == 0
    assert kernel["instructions"]["shared_wavefronts"] is None  # the fake chip lacks it
    times = [
        kernel["gpu_ns"],
        kernel["median_ns"],
        summary["totals"]["gpu_busy_ns"],
        summary["devices"][0]["busy_ns"],
    ]
    assert times == [None] * 4


def test_a_kernel_without_counts_is_an_error(run):
    counted = run("--instructions", "launch(kernel('uncounted')); launch(strided)")
    assert by_name(counted.summary["kernels"])["uncounted"]["instructions"] is None
    assert not counted.summary["complete"] and counted.summary["totals"]["warp_instructions"] is None
    assert "No counts came back for launches of uncounted" in one_line(counted.screen)


def test_launches_are_chosen(run):
    counted = run(
        "--instructions --kernel strided --skip 1 --launches 2", "for k in [strided, conflict] * 5: launch(k)"
    )
    assert measured_of(counted.summary) == {"copy_strided": (2, 5), "bank_conflict": (0, 5)}
    assert counted.summary["totals"]["warp_instructions"] is None


def test_graphs_are_left_alone_and_named(run):
    source = (
        "cuda.cuStreamBeginCapture_v2(None, 0); launch(conflict); cuda.cuStreamEndCapture(None, None)\n"
        "cuda.fakeLaunchGraph(byref(conflict), 1); launch(strided)"
    )
    counted = run("--instructions", source)
    assert measured_of(counted.summary) == {"copy_strided": (1, 1)}
    assert "sees no kernel of 1 graph launch" in one_line(counted.screen)
    assert counted.summary["totals"]["warp_instructions"] is None


def test_a_launch_that_does_not_end_is_given_up_on_and_the_program_runs_on(run):
    source = "launch(kernel('slow', 2_500_000_000)); launch(strided); wait(); launch(strided); print('done')"
    counted = run("--instructions", source, {"GPUTIME_STALL_SECONDS": "1"})
    assert (counted.status, counted.stdout) == (0, "done\n")
    assert "slow has not ended" in by_name(counted.summary["kernels"])["slow"]["unmeasured"]


def test_nothing_is_counted_after_a_reset(run):
    counted = run(
        "--instructions", "launch(strided); cuda.cuDevicePrimaryCtxReset_v2(0); begin(); launch(conflict)"
    )
    assert "cudaDeviceReset" in by_name(counted.summary["kernels"])["bank_conflict"]["unmeasured"]


def test_two_builds_of_one_name_are_kept_apart(run, cubins):
    source = "\n".join(
        f"for k in [compiled('_Z5firstPfi', open({str(cubins / name)!r}, 'rb').read(), 5)] * 4: launch(k, "
        "1, 32)"
        for name in ("calls.cubin", "bare.cubin")
    )
    counted = run("--instructions", source)
    entries = query(
        counted.capture, "SELECT warp, line IS NULL AS bare FROM instructions WHERE address = 0 ORDER BY bare"
    )
    assert entries == [{"warp": 3, "bare": False}, {"warp": 3, "bare": True}]


def test_the_capture_keeps_only_what_was_measured_and_needs_nothing_else(run):
    shutil.copy(WORKLOADS / "known.cu", "mine.cu")
    nvcc("-cubin", "-arch=sm_90", "-lineinfo", "mine.cu", "-o", "mine.cubin")
    counted = run("--instructions", f"launch(compiled({STRIDED!r}, open('mine.cubin', 'rb').read(), 15))")
    Path("mine.cu").write_text("secret\n" * 99)
    assert [path.suffix for path in counted.capture.glob("*/code/*")] == [".gz"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in counted.capture.rglob("*"))
    assert [kernel["name"] for kernel in inspected(counted.capture)] == ["copy_strided"]
    assert "out[i] = in[i * 8];" in output_of("report", counted.capture, "--by", "line")


def test_a_killed_recorder_leaves_the_counts_and_the_code(fake_gpu, cubins):
    source = f"""
        begin(); launch(compiled({STRIDED!r}, open({str(cubins / "known.cubin")!r}, 'rb').read(), 15))
        os.kill(os.getppid(), 9)
    """
    gputime("-o", "killed.gputime", "--instructions", *script("on_cuda", source), env=fake_gpu)
    assert sum(row["warp"] > 0 for row in rows_of("killed.gputime", "instruction")) == 15


def test_the_source_that_nvrtc_was_given_is_kept(fake_gpu):
    library = folder_of("nvidia-cuda-nvrtc", "libnvrtc.so.13")
    flags = [f"-I{library.parent}/include", library / "libnvrtc.so.13", f"-Wl,-rpath,{library}"]
    subprocess.run(["g++", TESTS / "programs/compiles.cpp", *flags, "-o", "compiles"], check=True)
    source = r"""
        import subprocess
        del os.environ["LD_LIBRARY_PATH"]  # NVRTC would ask the fake driver for more than it has
        def build(name, step):
            text = 'extern "C" __global__ void %s(int* p) {\n  *p += %d;\n}' % (name, step)
            return compiled(name, subprocess.check_output(['./compiles', '-arch=sm_90', text]), 5)
        begin(); kernels = build('one', 1), build('two', 2)
        for k in kernels: launch(k)
    """
    counted = record("--instructions", *script("on_cuda", source), env=fake_gpu)
    lines = {(row["kernel"], row["source"]) for row in rows_of(counted.capture, "line") if row["line"] == 2}
    assert lines == {("one", "  *p += 1;"), ("two", "  *p += 2;")}


def test_source_text_stays_text(run):
    Path("evil.cu").write_text(
        'extern "C" __global__ void k(int* p) { int x; x\n=*p; /* \x1b[2J */\n p[x] = 1; }\n'
    )
    nvcc("-cubin", "-arch=sm_90", "-lineinfo", "evil.cu", "-o", "evil.cubin")
    capture = run(
        "--instructions --hotspots", "launch(compiled('k', open('evil.cubin', 'rb').read(), 5))"
    ).capture
    view, table = (output_of("report", capture, "--by", "line", "--format", form) for form in ("text", "csv"))
    assert r"\x1b[2J" in view and "'=*p;" in table and "\x1b" not in view + table


def test_hotspots_share_out_each_kernels_time(run):
    sampled = run(
        "--hotspots", "for k in [strided] * 3000 + [conflict] * 1000: launch(k)\nlaunch(kernel('blink', 10))"
    )
    kernels = by_name(sampled.summary["kernels"])
    assert kernels["copy_strided"]["stalls"] == {"barrier": 600_000}
    assert "too briefly" in kernels["blink"]["unmeasured"] and kernels["blink"]["samples"] is None
    spots = [(spot["kernel"], spot["address"], spot["gpu_ns"]) for spot in sampled.summary["hotspots"]]
    assert spots == [("copy_strided", 16, 600_000_000), ("bank_conflict", 16, 200_000_000)]
    assert "100% waiting at a barrier" in sampled.screen and "GPU busy" in sampled.screen


@pytest.mark.parametrize(
    "options, samples", [("--kernel strided", [1000, None]), ("--skip 1 --launches 2", [400, 400])]
)
def test_hotspots_of_chosen_launches(run, options, samples):
    sampled = run(f"--hotspots {options}", "for k in [strided, conflict] * 5: launch(k)")
    kernels = by_name(sampled.summary["kernels"])
    assert [kernels[name]["samples"] for name in ("copy_strided", "bank_conflict")] == samples
    assert len(inspected(sampled.capture)) == len(list(filter(None, samples)))


def test_hotspots_keep_off_counters_that_another_holds(run, fake_gpu):
    with Path(fake_gpu["FAKE_GPU"], "counters0").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        sampled = run("--hotspots", "launch(strided)")
    assert sampled.status == 0 and "DCGM holds the counters" in sampled.summary["kernels"][0]["unmeasured"]


def test_hotspots_give_up_on_a_stall(run):
    sampled = run("--hotspots", "", {"FAKE_STALL": "1", "GPUTIME_STALL_SECONDS": "1"})
    assert sampled.status == -9 and "PC sampling has stalled" in one_line(sampled.screen)


def test_lost_samples_make_the_capture_incomplete(run):
    sampled = run("--hotspots", "launch(strided)", {"FAKE_OVERFLOW": "1"})
    assert not sampled.summary["complete"] and "Raise GPUTIME_SAMPLE_CYCLES" in one_line(sampled.screen)


@pytest.mark.parametrize("depth", ["--instructions", "--hotspots"])
def test_a_denied_permission_is_explained(run, depth):
    denied = run(depth, "launch(strided)", {"FAKE_FORBIDDEN": "1"})
    assert denied.status == 0 and "ERR_NVGPUCTRPERM" in denied.screen
    assert_refused(gputime("report", denied.capture, "--by", "line"), "--instructions or --hotspots")


@pytest.mark.parametrize("depth", ["--instructions", "--hotspots"])
def test_opencl_is_told_what_there_is_for_it(depth):
    result = gputime("-o", "cl.gputime", depth, sys.executable, "-m", "gputime.demo.opencl")
    assert result.returncode == 0 and f"{depth} is for CUDA kernels" in one_line(result.stderr)


def test_several_depths_fill_one_capture(run):
    Path("input").write_text("7\n")
    with Path("input").open() as typed:
        source = "count = int(input()); print(count)\nfor _ in range(count): launch(strided)"
        full = run("--instructions --counters --hotspots", source, stdin=typed)
    assert full.stdout == "7\n" * 3 and full.screen.startswith("gputime: The program runs 3 times")
    assert full.summary["depths"] == ["hotspots", "counters", "instructions"] and full.summary["complete"]
    [kernel] = full.summary["kernels"]
    assert (kernel["calls"], kernel["gpu_ns"], kernel["samples"]) == (7, 1_400_000, 1400)
    assert kernel["metrics"]["ipc"] == 1 and kernel["instructions"]["launches"] == 3
    both = query(full.capture, "SELECT warp, samples FROM instructions WHERE address = 16")
    assert both == [{"warp": 3 * 8192, "samples": 1400}]
    assert query(full.capture, "SELECT count(DISTINCT call) AS n FROM counters.metrics") == [{"n": 3}]
    assert rows_of(full.capture, "sm")[0]["imbalance"] == 1


def test_a_failed_run_is_the_last(run):
    failed = run("--instructions --hotspots", "launch(strided); wait(); print('ran'); sys.exit(3)")
    assert (failed.status, failed.stdout) == (3, "ran\n")
    assert "There is no run for --instructions" in one_line(failed.screen)


def test_several_depths_are_refused_where_a_program_cannot_run_twice():
    command = ["--counters", "--instructions", "true"]
    assert_refused(gputime(*command, input="text"), "piped input", "< /dev/null")
    assert_refused(
        gputime(*command, stdin=subprocess.DEVNULL, env={"PMI_RANK": "0", "PMI_SIZE": "4"}), "rank"
    )
    assert_refused(gputime("--hotspots", "true", env={"GPUTIME_SAMPLE_CYCLES": "1000"}), "power of two")
    assert not any(Path().iterdir())
