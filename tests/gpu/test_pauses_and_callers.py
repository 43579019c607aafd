"""Parts of a run and of a program, on the real driver."""

import sys

import pytest

from peers import WORKLOADS
from support import by_name, calls_of, line_of, measured_of, one_line, record, rows_of

pytestmark = pytest.mark.gpu


def test_the_profiler_calls_are_honoured_again_and_again(run):
    done = run("pauses", options=["--start-paused"])
    assert (calls_of(done.summary), done.summary["complete"]) == ({"inside": 30, "node": 6, "spin": 3}, True)
    assert by_name(done.summary["kernels"])["spin"]["max_ns"] > 500_000_000
    assert {one["name"]: (one["calls"], one["launches"]) for one in done.summary["ranges"]} == {
        "all": (1, 39),
        "round": (3, 39),
    }
    assert done.summary["totals"]["recorded_ns"] < done.summary["totals"]["wall_ns"] - 500_000_000


@pytest.mark.parametrize("depth", ["--counters", "--instructions", "--hotspots"])
def test_the_depths_measure_nothing_in_a_pause(program, depth):
    summary = record("--start-paused", depth, "--kernel", "side", program("pauses")).summary
    assert (calls_of(summary)["inside"], "outside" in calls_of(summary), summary["complete"]) == (
        30,
        False,
        True,
    )
    assert depth == "--hotspots" or measured_of(summary)["inside"] == (3, 30)


def test_the_report_comes_when_the_window_ends_and_the_program_runs_on(run):
    done = run("pauses", "7", options=["--delay", "1.5", "--duration", "1"])
    assert (done.status, done.summary["complete"], done.summary["ran_on"]) == (7, True, True)
    assert done.screen.index("Saved") < done.screen.index("the program ends")
    assert 150 < calls_of(done.summary)["spin"] <= 200
    assert done.summary["totals"]["recorded_ns"] == pytest.approx(1e9, rel=0.01)


def test_native_callers(program):
    done = record("--callers", program("known_debug"), "2")
    rows = rows_of(done.capture, "caller")
    print(rows)
    launching = {row["line"]: (row["name"], row["depth"], row["launches"]) for row in rows if row["launches"]}
    lines = [line_of(WORKLOADS / "known.cu", f"{name}<<<") for name in calls_of(done.summary)]
    assert launching == dict.fromkeys(lines, ("main", 0, 2))
    bare = record("--callers", program("known"))
    assert [(row["name"], row["launches"]) for row in rows_of(bare.capture, "caller")] == [("main", 6)]
    assert "Compile the host code with -g" in one_line(bare.screen)


def test_the_callers_of_a_training_step():
    step = WORKLOADS / "step.py"
    done = record("--callers", sys.executable, step, name="step", env={"WARM": "0", "STEPS": "3"})
    rows = rows_of(done.capture, "caller")
    print(*rows, sep="\n")
    lines = {row["line"]: row for row in rows if row["name"] == "step"}
    forward, optimizer = (lines[line_of(step, text)] for text in ("model(batch)", "optimizer.step()"))
    backward = by_name(rows)["backward pass"]
    assert min(forward["launches"], backward["launches"]) > 3 * 100 and optimizer["launches"] > 3 * 5
    assert forward["gpu_ns"] > 0 and optimizer["gpu_ns"] > 0 and backward["gpu_ns"] > forward["gpu_ns"]
    assert sum(row["launches"] for row in rows if row["depth"] == 0) == done.summary["totals"]["launches"]
    assert "(caller unknown)" not in by_name(rows) and "AddmmBackward0" in by_name(rows)


def test_a_training_loop_that_waits_for_its_data(tmp_path):
    (tmp_path / "train.py").write_text("""if True:
        import time, torch, gputime
        model = torch.nn.Linear(4096, 4096).cuda()
        model(torch.ones(4096, 4096, device="cuda")).sum().backward()
        torch.cuda.profiler.start()
        for _ in range(10):
            time.sleep(0.03)
            with torch.cuda.nvtx.range("forward"):
                loss = model(torch.ones(4096, 4096, device="cuda")).sum()
            with gputime.range("backward"):
                loss.backward()
            loss.item()
    """)
    done = record("--callers", "--start-paused", sys.executable, "train.py", name="train")
    assert "% idle, mostly before train.py:9 in range forward." in one_line(done.screen)
    ranges = by_name(done.summary["ranges"])
    assert (
        ranges["backward"]["launches"] > 20 and ranges["backward"]["gpu_ns"] > ranges["forward"]["gpu_ns"] / 2
    )
    assert (
        ranges["forward"]["launches"] + ranges["backward"]["launches"] == done.summary["totals"]["launches"]
    )
