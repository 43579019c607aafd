"""Time by range, by caller and by cause of idleness."""

import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gputime.capture.paths import NONE
from gputime.record.seal.nesting import Nesting
from support import (
    TESTS,
    assert_refused,
    build,
    by_name,
    calls_of,
    folder_of,
    gputime,
    line_of,
    on_fake,
    one_line,
    output_of,
    query,
    record,
    rows_of,
    script,
)


def launches_by_path(capture, kind="range", *options):
    return {"/".join(row["path"]): row["launches"] for row in rows_of(capture, kind, *options)}


def run_file(source, *options, env):
    Path("train.py").write_text(source)
    return record(*options, sys.executable, "train.py", env={**env, "PYTHONPATH": str(TESTS / "programs")})


def test_each_way_to_open_an_nvtx_range(fake_cuda):
    done = record(build("ranges.cpp", *on_fake(fake_cuda)), env=fake_cuda)
    rows = rows_of(done.capture, "range")
    assert {(*row["path"], row["domain"]): (row["calls"], row["launches"]) for row in rows} == {
        ("solve", None): (2, 2),
        ("solve", "solve", None): (1, 1),
        ("solve", "solve", "inner", None): (1, 1),
        ("solve", "other", None): (1, 0),
        ("solver", None): (1, 1),
        ("other", None): (1, 0),
        ("solve", "library"): (1, 1),
        ("(in no range)", None): (0, 4),  # another thread's launch is not in a pushed range
    }
    flat = {
        (one["name"], one["domain"]): (one["calls"], one["launches"], one["gpu_ns"])
        for one in done.summary["ranges"]
    }
    assert flat["solve", None] == (3, 2, 200)
    assert "library: solve" in output_of("report", done.capture, "--by", "range")


def test_work_belongs_to_the_range_that_launched_it(fake_cuda):
    source = """
        import ctypes, gputime, threading
        def backward():
            ctypes.CDLL(None).prctl(15, b"pt_autograd_0")
            launch(kernel("gradient"))
        with gputime.range("load"):
            time.sleep(0.05)
        begin()
        with gputime.range("step"):
            with gputime.range("forward"):
                launch(kernel("slow", 30_000_000)), launch(kernel("late"))
                cuda.fakeLaunchGraph((c_void_p * 3)(*[kernel("node")] * 3), 3)
            with gputime.range("backward"):
                thread = threading.Thread(target=backward)
                thread.start(), thread.join()
            with gputime.range("wait"):
                cuda.cuMemcpyDtoH_v2(None, c_uint64(0), c_size_t(10_000))
        gputime.range("never closed").__enter__()
        launch(kernel("last")), wait()
    """
    done = record(*script("on_cuda", source), env=fake_cuda)
    assert launches_by_path(done.capture) == {
        "step": 6,
        "step/forward": 5,
        "step/backward": 1,
        "step/wait": 0,
        "never closed": 1,
        "load": 0,
    }
    ranges = by_name(done.summary["ranges"])
    assert (ranges["forward"]["gpu_ns"], ranges["wait"]["gpu_ns"]) == (30_004_000, 1000)
    assert ranges["load"]["host_ns"] >= 50_000_000 and ranges["step"]["host_ns"] >= 30_000_000
    assert launches_by_path(done.capture, "range", "--kernel", "node") == {"step": 3, "step/forward": 3}
    narrowed = output_of("report", done.capture, "--range", "forward", "--format", "csv")
    assert [row["name"] for row in csv.DictReader(io.StringIO(narrowed))] == ["slow", "node", "late"]
    assert len(rows_of(done.capture, "launch", "--range", "step")) == 6
    assert_refused(gputime("report", done.capture, "--range", "forwards"), "no range 'forwards'", "backward")
    assert query(done.capture, "SELECT name FROM ranges WHERE end_ns IS NULL") == [{"name": "never closed"}]


def test_nesting_agrees_with_a_search_of_all_ranges():
    random = np.random.default_rng(5)
    starts = np.sort(random.integers(0, 10_000, 400))
    ends = starts + random.geometric(0.01, 400) * random.choice([1, 20], 400)
    threads, pushed = random.integers(0, 3, 400), random.random(400) < 0.9
    times, asking = random.integers(0, 12_000, 2000), random.integers(0, 5, 2000)
    found = Nesting(ends, threads, pushed).innermost(
        np.searchsorted(starts, times, "right"), times, asking, {4}
    )
    for time, thread, position in zip(times, asking, found, strict=True):
        is_open = (starts <= time) & (time <= ends)
        lanes = [is_open & (threads == thread), is_open & (~pushed | (thread == 4))]
        assert position == next((np.flatnonzero(lane)[-1] for lane in lanes if lane.any()), NONE)


def test_ranges_that_are_deep_many_or_oddly_named(fake_cuda):
    source = """
        import gputime
        begin()
        for number in range(30):
            with gputime.range(f"step {number}"):
                launch(kernel("k"))
        with gputime.range("=1+1\\x1b[2J"):
            launch(kernel("k", 9000))
        for _ in range(500):
            gputime.range("deep").__enter__()
        launch(kernel("k", 5000)), wait()
    """
    done = record(*script("on_cuda", source), env=fake_cuda)
    rows = rows_of(done.capture, "range")
    assert [(row["depth"], row["launches"]) for row in rows if row["own_gpu_ns"] == 5000] == [(63, 1)]
    text, listed = (
        output_of("report", done.capture, "--by", "range", "--format", form) for form in ("text", "csv")
    )
    assert "\x1b" not in text + listed and "12 more" in text and "\n'=1+1" in listed


def test_a_fortran_program_marks_ranges_around_opencl():
    library = folder_of("nvidia-nvtx", "libnvtx3interop.so.1")
    plugin = build("opencl_plugin.cpp", "-c")
    command = [
        "gfortran",
        "-g",
        TESTS / "programs/ranges.f90",
        plugin,
        library / "libnvtx3interop.so.1",
        "-lOpenCL",
    ]
    subprocess.run([*command, f"-Wl,-rpath,{library}"], check=True)
    done = record("--callers", "./a.out")
    assert launches_by_path(done.capture) == {"solve": 3}
    line = line_of(TESTS / "programs/ranges.f90", "if (run()")
    assert any(path.endswith(f"ranges.f90:{line}/run") for path in launches_by_path(done.capture, "caller"))


def test_native_callers_have_their_function_file_and_line(fake_cuda):
    source = TESTS / "programs/callers.cpp"
    first, second, middle, innermost = (
        f"callers.cpp:{line_of(source, f'// {name}')}" for name in ("first", "second", "middle", "innermost")
    )
    driver = ["-O2", *on_fake(fake_cuda)]
    done = record("--callers", build(source, "-g", *driver), env=fake_cuda)
    leaves = {
        path: count
        for path, count in launches_by_path(done.capture, "caller").items()
        if path.endswith(innermost)
    }
    assert leaves == {
        f"{first}/{middle}/{innermost}": 100,
        f"{second}/{middle}/{innermost}": 25,
        f"{middle}/{innermost}": 1,
    }
    assert f"  {middle}  solver::varying\n" in output_of("report", done.capture, "--by", "caller")

    done = record("--callers", build(source, *driver), env=fake_cuda)
    assert launches_by_path(done.capture, "caller") == {
        "main": 125,
        "main/solver::varying": 125,
        "solver::varying": 1,
    }
    assert "Compile the host code with -g" in one_line(done.screen)
    done = record("--callers", build(source, "-s", *driver), env=fake_cuda)
    assert all(row["name"].startswith("callers+0x") for row in rows_of(done.capture, "caller"))


TRAIN = """import functools, threading, time
from on_cuda import *
begin()
work = kernel("work", 2_000_000)
def träning():
    launch(work)
    wait()
    time.sleep(0.02)
    functools.partial(cuda.fakeLaunchMany, work)(2)
for _ in range(5):
    träning()
wait()
"""


def pythons():
    """Each version that is installed has frames of its own."""
    found = (shutil.which(f"python3.{minor}") for minor in range(8, 15))
    return [
        sys.executable,
        *(
            path
            for path in found
            if path and not subprocess.run([path, "-V"], capture_output=True).returncode
        ),
    ]


def test_python_callers_are_the_users_own_lines(fake_cuda):
    Path("train.py").write_text(TRAIN)
    for python in pythons():
        done = record(
            "--callers", python, "train.py", env={**fake_cuda, "PYTHONPATH": str(TESTS / "programs")}
        )
        rows = [row for row in rows_of(done.capture, "caller") if row["name"] == "träning"]
        assert {(*row["path"], row["launches"], row["calls"]) for row in rows} == {
            ("train.py:11", "train.py:6", 5, 5),
            ("train.py:11", "train.py:7", 0, 5),
            ("train.py:11", "train.py:9", 10, 10),
        }, python


def test_a_launch_never_waits_for_the_gil(fake_cuda):
    source = """
        import threading
        begin()
        threading.Thread(target=lambda: (time.sleep(0.1), cuda.fakeLaunchMany(kernel("k"), 200_000))).start()
        time.sleep(0.15)
        ctypes.PyDLL(None).usleep(1_500_000)  # with the GIL
    """
    done = record("--callers", *script("on_cuda", source), env=fake_cuda)
    assert calls_of(done.summary) == {"k": 200_000}
    (longest,) = query(
        done.capture,
        "SELECT max(ns) AS ns FROM "
        "(SELECT start_ns - lag(start_ns) OVER (ORDER BY start_ns) AS ns FROM calls WHERE kind = 'launch')",
    )
    assert longest["ns"] < 1_000_000_000


def test_idle_time_is_blamed_on_the_next_line_or_the_call(fake_cuda):
    done = run_file(TRAIN, "--callers", env=fake_cuda)
    assert "% idle, mostly before train.py:9." in one_line(done.screen)
    rows = rows_of(done.capture, "idle")
    assert (rows[0]["cause"], rows[0]["line"]) == ("before train.py:9", 9) and rows[0]["idle_ns"] > 95_000_000
    assert any(row["call"] == "cuCtxSynchronize" for row in rows)
    (device,) = done.summary["devices"]
    assert sum(row["idle_ns"] for row in rows) + device["busy_ns"] == done.summary["totals"]["wall_ns"]

    plain = run_file(TRAIN, env=fake_cuda)
    assert "mostly before launches of work." in one_line(plain.screen) and "--callers" in plain.screen
    assert_refused(gputime("report", plain.capture, "--by", "caller"), "--callers")


def test_idle_time_in_an_opencl_build():
    source = """
        launch(), queue.finish()
        cl.Program(context, f"kernel void fresh{time.time_ns()}() {{}}").build()
        launch(), queue.finish()
    """
    done = record(*script("on_opencl", source))
    assert "in clBuildProgram" in output_of("report", done.capture, "--by", "idle").splitlines()[3]


@pytest.mark.parametrize("by", ["range", "idle"])
def test_an_older_capture(by):
    rows = rows_of(TESTS / "captures/known.gputime", by)
    assert rows[0]["name"] == "(in no range)" if by == "range" else rows[0]["idle_ns"] > 0


def test_captures_from_the_gpu():
    step, pauses = (TESTS / f"captures/parts/{name}.gputime" for name in ("step_callers", "pauses"))
    found = launches_by_path(step, "caller")
    assert (found["step.py:46/step.py:26"], found["step.py:46/step.py:27"], found["backward pass"]) == (
        234,
        168,
        564,
    )
    assert rows_of(step, "idle")[0]["cause"] == "in cuLibraryLoadData"
    assert launches_by_path(pauses) == {"all": 39, "all/round": 39}
    assert launches_by_path(pauses, "caller", "--range", "round") == {
        "pauses.cu:44": 3,
        "pauses.cu:42": 30,
        "pauses.cu:43": 6,
    }
    assert " ms recorded of " in output_of("report", pauses)
