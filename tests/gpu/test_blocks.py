"""gputime.profile() on the real driver."""

import sys
import textwrap

import pytest

from gputime.native import native_file
from peers import WORKLOADS
from support import MIB, printed_by

pytestmark = pytest.mark.gpu

CUPY = """
    import cupy, json, threading, time, gputime
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin(long long n) { for (long long t = clock64(); clock64() - t < n;); }',
        "spin",
    )
    def calls(session):
        summary = session.capture.summary()
        assert summary.complete, summary
        return {kernel.name: kernel.calls for kernel in summary.kernels}
"""


def run(*sources, **env):
    return printed_by(
        [sys.executable, "-X", "faulthandler", "-c", "".join(map(textwrap.dedent, sources))], env
    )


def test_fifty_blocks_around_a_training_step():
    found = run(f"""
        import contextlib, json, os, runpy, sys, torch, gputime
        os.environ.update(WARM="3", STEPS="1")
        with contextlib.redirect_stdout(sys.stderr):
            step = runpy.run_path({str(WORKLOADS / "step.py")!r})["step"]
        found = []
        for number in range(50):
            with gputime.profile(sampling=number < 5) as session:
                step()
            step()
            summary = session.capture.summary()
            sampled = bool(summary.totals.sm_activity)
            found.append([summary.totals.launches, summary.complete, sampled == (number < 5)])
            if number == 1:
                print(summary, file=sys.stderr)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as peer:
            step()
        work = [one.name for one in peer.events() if one.device_type.name == "CUDA"]
        kernels = [name for name in work if not name.startswith(("Mem", "Optimizer"))]
        with gputime.profile(sampling=False) as session:
            step()
        print(session.capture.summary(), file=sys.stderr)
        print(json.dumps([found, len(kernels), session.capture.summary().to_dict()]))
    """)
    assert found[0] == [[found[1], True, True]] * 50 and found[1] > 400
    after_peer = found[2]
    assert after_peer["totals"]["launches"] == found[1] or "is using CUPTI" in after_peer["warnings"][0]


@pytest.mark.parametrize("cupti", ["cupti13/libcupti.so.13", "cupti12/libcupti.so.12"])
def test_graphs_unfinished_work_and_other_threads(cupti):
    source = """
        stream, done = cupy.cuda.Stream(non_blocking=True), False
        with stream:
            spin((1,), (1,), (cupy.int64(1),))
            stream.begin_capture()
            for _ in range(3):
                spin((1,), (1,), (cupy.int64(10_000_000),))
            graph = stream.end_capture()
        def meanwhile():
            own, event = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Event()
            while not done:
                event.record(own), event.synchronize()
        threads = [threading.Thread(target=meanwhile, daemon=True) for _ in range(3)]
        [thread.start() for thread in threads]
        found = []
        for number in range(15):
            if number == 12:
                done = True
                [thread.join() for thread in threads]
            with gputime.profile(sampling=False) as session:
                graph.launch(stream), graph.launch(stream)
                spin((1,), (1,), (cupy.int64(20_000_000),))
            ids = session.capture.sql("select count(distinct call), count(cpu_ns) from kernels").fetchall()[0]
            found.append([calls(session), ids])
            graph.launch(stream), stream.synchronize()
        print(json.dumps(found))
    """
    assert run(CUPY, source, GPUTIME_CUPTI=str(native_file(cupti))) == [[{"spin": 7}, [3, 7]]] * 15


def test_cuda_starts_inside_and_memory_is_growth():
    source = """
        found = []
        for _ in range(2):
            with gputime.profile() as session:
                found.append(cupy.cuda.runtime.malloc(64 << 20))
                spin((1,), (1,), (cupy.int64(1),))
            found[-1] = [calls(session), session.capture.summary().totals.peak_device_bytes]
        print(json.dumps(found))
    """
    assert run(CUPY, source) == [[{"spin": 1}, pytest.approx(64 * MIB, abs=MIB)]] * 2


@pytest.mark.parametrize("depth", ["counters", "instructions", "hotspots"])
def test_each_depth_after_cuda_has_started_and_again(depth):
    source = f"""
        spin((1,), (32,), (cupy.int64(1),))
        found = []
        for options in ({{"{depth}": True}}, {{}}, {{"{depth}": True}}):
            with gputime.profile(**options) as session:
                spin((132,), (32,), (cupy.int64(2_000_000),))
            summary = session.capture.summary()
            print(summary, file=__import__("sys").stderr)
            (kernel,) = summary.kernels
            measured = kernel.metrics or kernel.instructions or kernel.samples
            lacks_code = "could not be saved" in str(summary.warnings)
            found.append([kernel.calls, bool(measured), summary.complete, lacks_code])
        print(json.dumps(found))
    """
    assert run(CUPY, source) == [[1, measured, True, False] for measured in (True, False, True)]
