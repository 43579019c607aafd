"""Recording part of a run."""

import pytest

from support import assert_refused, by_name, calls_of, gputime, measured_of, one_line, query, record, script

ROUNDS = """
    import gputime
    begin()
    allocate(MIB)
    with gputime.range("all"):
        for pause_s in (0, 0.6, 0):
            with gputime.range("between"):
                launch(kernel("outside")), wait(), time.sleep(pause_s), launch(kernel("outside"))
            cuda.cuProfilerStart()
            launch(kernel("inside", 20_000_000)), launch(kernel("inside"))
            cuda.cuProfilerStop()
            launch(kernel("outside", 1000), block=2048), wait()
"""


@pytest.mark.parametrize("version", ["13.4", "12.9"])
def test_the_profiler_calls_are_honoured_again_and_again(fake_drivers, version):
    done = record("--start-paused", *script("on_cuda", ROUNDS), env=fake_drivers[version])
    summary, totals = done.summary, done.summary["totals"]
    assert (calls_of(summary), summary["complete"], summary["errors"]) == ({"inside": 6}, True, [])
    assert {one["name"]: (one["calls"], one["launches"]) for one in summary["ranges"]} == {"all": (1, 6)}
    assert 60_000_000 < totals["recorded_ns"] < totals["wall_ns"] - 600_000_000
    (device,) = summary["devices"]
    assert (
        sum(device[f"{part}_ns"] for part in ("busy", "startup", "idle", "shutdown")) == totals["recorded_ns"]
    )
    assert sum(summary["overlap"].values()) == totals["recorded_ns"]
    assert totals["peak_device_bytes"] == 1 << 20
    assert " recorded of " in done.screen


def test_a_run_is_recorded_up_to_the_first_stop(fake_cuda):
    assert calls_of(record(*script("on_cuda", ROUNDS), env=fake_cuda).summary) == {"outside": 2, "inside": 6}


def test_a_stop_at_the_programs_end_is_no_pause(fake_cuda):
    done = record(
        *script("on_cuda", "begin(); launch(kernel('k')); wait(); cuda.cuProfilerStop()"), env=fake_cuda
    )
    assert (calls_of(done.summary), done.summary["totals"]["recorded_ns"]) == ({"k": 1}, None)


def test_a_depth_measures_nothing_in_a_pause(fake_gpu):
    done = record(
        "--start-paused", "--counters", "--launches", "all", *script("on_cuda", ROUNDS), env=fake_gpu
    )
    assert measured_of(done.summary) == {"inside": (6, 6)}


def test_a_recording_that_never_begins_says_so(fake_cuda):
    done = record("--start-paused", *script("on_cuda", "begin(); launch(kernel('k')); wait()"), env=fake_cuda)
    assert done.summary["kernels"] == [] and "did not call cudaProfilerStart" in one_line(done.screen)


SERVER = """
    while True:
        {}
        time.sleep(0.01)
        if glob.glob("test.gputime/*/*/process.json"):
            time.sleep(1.5)
            break
    print("the program ends", file=sys.stderr)
    sys.exit(7)
"""


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_the_report_comes_when_the_window_ends_and_the_program_runs_on(fake_cuda, api):
    prelude, step = ("begin()", "launch(kernel('add', 5_000_000))") if api == "cuda" else ("", "launch()")
    source = f"\n    import glob\n    {prelude}" + SERVER.format(step)
    done = record("--delay", "2.5", "--duration", "0.5", *script(f"on_{api}", source), env=fake_cuda)
    assert (done.status, done.summary["complete"], done.summary["ran_on"]) == (7, True, True)
    assert done.screen.index("runs on") < done.screen.index("the program ends")
    assert 10 < by_name(done.summary["kernels"])["add"]["calls"] <= 50
    (times,) = query(done.capture, "SELECT min(start_ns) AS first, max(start_ns) AS last FROM calls")
    assert 2.5e9 <= times["first"] < times["last"] <= 3e9
    assert done.summary["memory"]["never_freed_bytes"] is None


def test_a_program_that_ends_within_its_duration(fake_cuda):
    done = record(
        "--duration", "100", *script("on_cuda", "begin(); launch(kernel('k')); wait()"), env=fake_cuda
    )
    assert (done.summary["exit_code"], done.summary["ran_on"], done.summary["totals"]["recorded_ns"]) == (
        0,
        False,
        None,
    )


@pytest.mark.parametrize(
    "option", [["--delay", "-1"], ["--duration", "0"], ["--delay", "nan"], ["--duration", "inf"]]
)
def test_times_that_make_no_sense_are_refused(option):
    assert_refused(gputime(*option, "true"), option[0], "seconds")
