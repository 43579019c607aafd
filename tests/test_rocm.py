"""Recording on AMD GPUs, with a stand-in for rocprofv3."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import (
    MIB,
    assert_refused,
    by_name,
    calls_of,
    gputime,
    measured_of,
    one_line,
    output_of,
    query,
    record,
    rows_of,
    script,
)

STEPS = script(
    "on_hip",
    """
    open("runs", "a").write("x")
    hip_memory(4096, 3 << 20)
    hip_upload()
    for _ in range(5):
        with marked("step"):
            hip_launch("void scale<float>(float*, int)", vgprs=128)
        hip_launch("shift(float*)", ns=10_000)
    hip_memory(4096)
    hip_memory(4096, 1 << 20)
    """,
)


def test_a_hip_program_gives_the_usual_capture(fake_rocm):
    run = record(*STEPS, env=fake_rocm)
    summary, (device,) = run.summary, run.summary["devices"]
    assert summary["complete"] and calls_of(summary) == {"scale<float>": 5, "shift": 5}
    scale = summary["kernels"][0]
    assert (scale["gpu_ns"], scale["occupancy"], scale["occupancy_limiter"]) == (250_000, 0.5, "VGPRs")
    assert scale["shapes"][0]["grid"] == [16, 1, 1] and scale["cpu_ns"] > 0
    assert (device["name"], device["arch"], device["busy_ns"]) == ("AMD Instinct MI210", "gfx90a", 320_000)
    assert 0 < device["startup_ns"] < summary["totals"]["wall_ns"]
    assert (summary["totals"]["peak_device_bytes"], summary["memory"]["never_freed_bytes"]) == (3 * MIB, MIB)
    assert [(copy["direction"], copy["bytes"]) for copy in summary["copies"]] == [("host to device", None)]
    assert [(one["name"], one["calls"], one["gpu_ns"]) for one in summary["ranges"]] == [("step", 5, 250_000)]
    samples = device["samples"]
    assert (samples["mean_utilisation"], samples["peak_memory_bytes"]) == (0.4, 3 << 30)
    assert (samples["peak_power_w"], samples["peak_memory_clock_mhz"]) == (150, None)
    assert not query(run.capture, "FROM calls WHERE name = 'hipGetDevice'")
    assert not list(run.capture.rglob("*.csv"))


@pytest.mark.parametrize("options", [[], ["--counters"]])
def test_every_report_works_on_it(fake_rocm, options):
    capture = record(*options, *STEPS, env=fake_rocm).capture
    assert len(rows_of(capture, "launch")) >= 10
    for view in ("kernel", "range") if options else ("kernel", "range", "idle"):
        assert output_of("report", capture, "--by", view)
    for form in ("csv", "html", "perfetto", "legacy"):
        output_of("report", capture, "--format", form, "-o", form)
        assert Path(form).stat().st_size > 200 and b"=[ None" not in Path(form).read_bytes()
    assert "Traceback" not in gputime("report", capture, "--by", "sm").stderr
    assert gputime("diff", capture, capture, "--fail-above", "1").returncode == 0


def test_counters_take_one_run_unless_more_are_asked_for(fake_rocm):
    run = record("--counters", *STEPS, env=fake_rocm)
    metrics = run.summary["kernels"][0]["metrics"]
    assert Path("runs").read_text() == "x" and "times" not in run.screen.splitlines()[0]
    assert (metrics["Wavefronts"], metrics["FETCH_SIZE"], metrics["WRITE_SIZE"]) == (64, 256, 128)
    assert metrics["ALUStalledByLDS"] == 400 * 160_000 / 64 / 100_000


def test_passes_are_announced_and_joined(fake_rocm):
    options = ["--metrics", "FetchSize,WriteSize,CacheHit", "--kernel", "scale", "--launches", "2"]
    run = record(*options, *STEPS, env=fake_rocm, stdin=subprocess.DEVNULL)
    assert "The program runs 2 times" in run.screen.splitlines()[0] and Path("runs").read_text() == "xx"
    assert measured_of(run.summary) == {"scale<float>": (2, 5), "shift": (0, 5)}
    metrics = run.summary["kernels"][0]["metrics"]
    assert (metrics["FetchSize"], metrics["WriteSize"], metrics["CacheHit"]) == (256, 128, 50)
    assert run.summary["complete"] and run.summary["passes"] == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"FAKE_ZEROS": "1"}, ["all zero", "stable_std"]),
        ({"FAKE_UNKNOWN": "SQ_WAIT_INST_LDS"}, ["no values for SQ_WAIT_INST_LDS", "--list-avail"]),
    ],
)
def test_counters_that_fail_are_a_fault(fake_rocm, fault, words):
    run = record("--counters", *STEPS, env=fake_rocm | fault)
    assert not run.summary["complete"] and all(word in one_line(run.screen) for word in words)
    assert "ALUStalledByLDS" not in run.summary["kernels"][0]["metrics"]


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--metrics", "ALUPacking"], "VALUUtilization"),
        (["--metrics", "VALUBusyy"], "VALUBusy"),
        (["--instructions"], "NVIDIA"),
        (["--counters", "--kernel", "(?i)scale"], "ECMAScript"),
    ],
)
def test_what_amd_cannot_count_is_refused_before_the_run(fake_rocm, options, word):
    assert_refused(gputime(*options, *STEPS, env=fake_rocm), word)
    assert not list(Path().iterdir())


def test_without_rocprofv3_the_program_runs_and_the_report_says_what_is_missing(fake_rocm):
    environment = fake_rocm | {"ROCM_PATH": "/nowhere"}
    run = record(*STEPS, env=environment)
    assert run.status == 0 and "rocprofv3 was not found" in one_line(run.screen)
    assert_refused(gputime("--counters", *STEPS, env=environment), "rocprofv3 was not found")


def test_a_killed_program_is_said_to_have_lost_its_work(fake_rocm):
    run = record(*script("on_hip", "hip_launch('k'); os.kill(os.getpid(), 9)"), env=fake_rocm)
    assert run.status == -9 and not run.summary["complete"] and "at exit" in one_line(run.screen)


@pytest.mark.parametrize("options", [[], ["--counters", "--launches", "all"]])
def test_an_opencl_kernel_that_both_saw_counts_once(fake_rocm, options):
    source = """
        from on_hip import dispatch
        for _ in range(3):
            launch()
            dispatch("add.kd", vgprs=128)
            dispatch("__amd_rocclr_copyBuffer.kd")
        queue.finish()
    """
    summary = record(*options, *script("on_opencl", source), env=fake_rocm).summary
    assert calls_of(summary) == {"add": 3} and [one["arch"] for one in summary["devices"]] == ["gfx90a"]
    add = by_name(summary["kernels"])["add"]
    assert (add["registers"], add["occupancy"]) == (128, 0.5)
    assert (add["metrics"].get("Wavefronts"), add["measured_launches"]) == ((64, 3) if options else (None, 0))


def test_doctor_says_that_no_hardware_has_run_it(fake_rocm, tmp_path):
    said = one_line(gputime("doctor", env=fake_rocm).stdout)
    assert "gfx90a" in said and "not yet run on AMD hardware" in said
    shutil.copytree(fake_rocm["ROCM_PATH"], tmp_path / "old")
    (tmp_path / "old/.info/version").write_text("6.2.4")
    assert "6.4 or later" in one_line(
        gputime("doctor", env=fake_rocm | {"ROCM_PATH": tmp_path / "old"}).stdout
    )
