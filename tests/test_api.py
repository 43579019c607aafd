"""`import gputime`."""

import gc
import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import nbclient
import nbformat
import pytest

import gputime
from support import CAPTURES, MIB, TESTS, printed_by, record, script, summary_of

PRELUDE = """
    import gputime, json
    def calls(session):
        return {kernel.name: kernel.calls for kernel in session.capture.summary().kernels}
"""


def on_cuda(source, env):
    return printed_by(script("on_cuda", textwrap.dedent(PRELUDE) + textwrap.dedent(source)), env)


def test_load_summary_and_sql():
    capture = gputime.load(CAPTURES / "known.gputime")
    summary = capture.summary()
    assert json.loads(json.dumps(summary.to_dict())) == summary_of(capture.path)
    assert repr(summary).startswith("gputime: ./known on NVIDIA H100")
    relation = gputime.load(str(CAPTURES / "known.gputime")).sql("select name from kernels")
    gc.collect()
    assert len(relation.fetchall()) == summary.totals.launches
    with pytest.raises(gputime.GputimeError, match="does not exist"):
        gputime.load("absent.gputime")


def test_run(fake_gpu, monkeypatch):
    for name, value in fake_gpu.items():
        monkeypatch.setenv(name, value)
    Path("click.py").write_text("raise SystemExit('this is not the library')")
    command = script(
        "on_cuda", "begin(); launch(kernel('<b>k</b>$', 5000)); wait(); print('out'); sys.exit(3)"
    )
    with Path("out").open("w") as out:
        summary = gputime.run(command, counters=True, launches="all", stdout=out).summary()
    assert (summary.exit_code, summary.kernels[0].measured_launches, Path("out").read_text()) == (
        3,
        1,
        "out\n",
    )
    assert not list(Path().glob("*.gputime"))

    html = gputime.run(command, output="kept.gputime", sampling=False).summary()._repr_html_()
    assert "<table>" in html and "&lt;b&gt;k&lt;/b&gt;$</td>" in html and "<b>k" not in html
    for options, words in [
        ({"output": "kept.gputime"}, "exists"),
        ({"metrics": ["sm_eficiency"]}, "Did you mean sm_efficiency"),
        ({"skip": -1, "counters": True}, "--skip"),
    ]:
        with pytest.raises(gputime.GputimeError, match=words):
            gputime.run(command, **options)
    with pytest.raises(gputime.GputimeError, match="not found"):
        gputime.run("./absent")
    with pytest.raises(TypeError, match="no option 'counter'"):
        gputime.run(command, counter=True)


@pytest.mark.parametrize("version", ["13.4", "12.9"])
def test_many_blocks_after_cuda_has_started(fake_drivers, version):
    source = """
        begin()
        allocate(100 * MIB)
        found = []
        for number in range(1, 6):
            launch(kernel("outside"))
            with gputime.range("around"), gputime.profile() as session:
                allocate(number * MIB)
                cuda.fakeLaunchMany(kernel(f"k{number}", 20_000_000), number)  # unfinished at the end
            summary = session.capture.summary()
            ranges = [(one.name, one.launches) for one in summary.ranges]
            found.append([calls(session), ranges, summary.totals.peak_device_bytes, summary.complete])
        print(json.dumps([found, repr(summary), cuda.cuptiSubscribe(byref(c_void_p()), None, None)]))
    """
    found, screen, is_taken = on_cuda(source, fake_drivers[version])
    assert found == [
        [{f"k{number}": number}, [["around", number]], number * MIB, True] for number in range(1, 6)
    ]
    assert "grew by 5 MiB at most" in screen and "Fake H100" in screen and not is_taken
    assert list(Path().iterdir()) == []


def test_cuda_starts_inside_and_the_block_raises(fake_gpu):
    source = """
        try:
            with gputime.profile(output="kept.gputime", callers=True) as session:
                begin(), launch(kernel("k", 30_000_000)), wait()
                raise KeyError
        except KeyError:
            print(json.dumps([calls(session), os.popen("echo $CUDA_INJECTION64_PATH").read()]))
    """
    assert on_cuda(source, fake_gpu) == [{"k": 1}, "\n"]
    summary = summary_of("kept.gputime")
    assert summary["totals"]["sm_activity"] > 0.9 and summary["warnings"] == []
    assert not list(Path().rglob("*.stream"))


@pytest.mark.parametrize("depth", ["counters", "instructions", "hotspots"])
def test_a_block_at_each_depth_twice(fake_gpu, cubins, depth):
    source = f"""
        begin()
        cubin = open({str(cubins / "known.cubin")!r}, "rb").read()
        copy = compiled("_Z14copy_coalescedPKfPf", cubin, 3, 50_000)
        found = []
        for _ in range(2):
            with gputime.profile({depth}=True, range="chosen") as session:
                launch(kernel("other", 50_000))
                with gputime.range("chosen"):
                    launch(copy)
            summary = session.capture.summary()
            found.append([k.name for k in summary.kernels if k.metrics or k.instructions or k.samples])
            assert "could not be saved" not in repr(summary), summary
        print(json.dumps(found))
    """
    assert on_cuda(source, fake_gpu) == [["copy_coalesced"]] * 2


def test_misuse_is_refused_and_leaves_it_working(fake_cuda):
    source = """
        def refusal(work):
            try:
                work()
            except gputime.GputimeError as error:
                return str(error)
        begin()
        found = [refusal(lambda: gputime.profile(counters=True, hotspots=True).__enter__())]
        with gputime.profile() as session:
            found += [refusal(lambda: gputime.profile().__enter__()), refusal(lambda: session.capture)]
            if os.fork() == 0:
                sys.exit()
            os.wait(), launch(kernel("k"))
        print(json.dumps([*found, calls(session)]))
    """
    depths, nested, early, found = on_cuda(source, fake_cuda)
    assert "one depth" in depths and "under way" in nested and "has ended" in early and found == {"k": 1}


@pytest.mark.parametrize("version", ["13.4", "12.9"])
def test_blocks_beside_a_busy_thread_keep_cupti_until_it_rests(fake_drivers, version):
    source = """
        import threading
        begin()
        node, busy, found = kernel("node", 20_000_000), True, []
        def meanwhile():
            while busy:
                cuda.cuProfilerStart()
        thread = threading.Thread(target=meanwhile)
        thread.start()
        for number in range(3):
            if number == 2:
                busy = False
                thread.join()
            with gputime.profile() as session:
                cuda.fakeLaunchGraph((c_void_p * 3)(node, node, node), 3)
            is_taken = bool(cuda.cuptiSubscribe(byref(c_void_p()), None, None))
            found.append([calls(session), session.capture.summary().complete, is_taken])
        print(json.dumps(found))
    """
    assert on_cuda(source, fake_drivers[version]) == [
        [{"node": 3}, True, taken] for taken in (True, True, False)
    ]


def test_ctrl_c_ends_the_wait_for_a_long_kernel(fake_cuda):
    source = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        begin()
        try:
            with gputime.profile() as first:
                launch(kernel("short")), launch(kernel("long", 3_000_000_000))
                signal.setitimer(signal.ITIMER_REAL, 0.3)
        except KeyboardInterrupt:
            with gputime.profile() as second:
                launch(kernel("next"))
            print(json.dumps([calls(first), first.capture.summary().warnings[0], calls(second)]))
    """
    first, warning, second = on_cuda(source, fake_cuda)
    assert (first, second) == ({"short": 1}, {"next": 1}) and "(long): the recording ended first" in warning


def test_a_block_under_gputime_leaves_the_recording_to_it(fake_cuda):
    source = """
        import gputime
        begin()
        with gputime.profile() as session:
            launch(kernel("k")), wait()
        print(session.capture.summary())
    """
    done = record(*script("on_cuda", source), env=fake_cuda)
    assert "records the whole process" in " ".join(done.stdout.split())
    assert (done.summary["totals"]["launches"], done.summary["complete"]) == (1, True)


@pytest.mark.parametrize("in_time", [True, False])
def test_opencl(in_time):
    source = f"""
        import json, sys
        sys.path.insert(0, {str(TESTS / "programs")!r})
        {"import gputime" * in_time}
        from on_opencl import *
        import gputime
        found = []
        timed = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        for on in (queue, timed, queue):
            launch(), queue.finish()
            with gputime.profile() as session:
                launch(4, on), on.flush()
            summary = session.capture.summary()
            found.append([summary.totals.launches, "Import gputime before" in str(summary.warnings)])
        print(json.dumps([found, queue.properties]))
    """
    untimed = [4, False] if in_time else [0, True]
    assert printed_by([sys.executable, "-c", textwrap.dedent(source)]) == [[untimed, [4, False], untimed], 0]


def test_a_summary_is_a_table_in_jupyter(fake_cuda, monkeypatch):
    for name, value in {**fake_cuda, "PYTHONPATH": str(TESTS / "programs")}.items():
        monkeypatch.setenv(name, value)
    cells = [
        "import gputime\nfrom on_cuda import *\nbegin()",
        "with gputime.profile() as session:\n    launch(kernel('in_a_cell'))\nsession.capture.summary()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook).execute()
    (output,) = notebook.cells[1].outputs
    assert ">in_a_cell</td>" in output["data"]["text/html"]


def test_range_costs_no_heavy_import_and_decorates():
    source = "import gputime, sys\n@gputime.range('f')\ndef f(): return 4\n"
    source += "print(f(), {'numpy', 'duckdb', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "4 set()\n"
    with pytest.raises(TypeError, match="needs a name"):
        gputime.range(print)


def test_the_examples_in_the_docs_run(fake_cuda):
    examples = re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs/python.md").read_text(), re.DOTALL)
    Path("app").write_text(
        "#!/bin/sh\nexec " + shlex.join(script("on_cuda", "begin(); launch(kernel('k')); wait()"))
    )
    Path("app").chmod(0o755)
    source = "begin()\nforward = backward = lambda: launch(kernel('k'))\n" + "\n".join(examples)
    done = subprocess.run(
        script("on_cuda", source), env={**os.environ, **fake_cuda}, capture_output=True, text=True
    )
    assert (done.returncode, len(examples)) == (0, 2), done.stderr
