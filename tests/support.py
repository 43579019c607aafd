"""Runs gputime as users do: as a command."""

import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from harness import worker_of

TESTS = Path(__file__).parent
CAPTURES = TESTS / "captures"
CALLS = TESTS / "programs/calls.cu"
GPUTIME = [sys.executable, "-m", "gputime"]
MIB = 1 << 20
NVIDIA_OPENCL = {"PYOPENCL_CTX": "NVIDIA"}


def folder_of(package, name):
    return next(file.locate().parent for file in importlib.metadata.files(package) if file.name == name)


def nvcc(*arguments):
    """The one from the development packages, which needs no GPU."""
    folder = folder_of("nvidia-cuda-nvcc", "nvcc")
    subprocess.run([folder / "nvcc", "-O2", f"-L{folder.parent}/lib", *arguments], check=True)


def gputime(*arguments, env=None, **options):
    options = {"capture_output": True, "text": True, "timeout": 200, **options}
    return subprocess.run([*GPUTIME, *map(str, arguments)], env={**os.environ, **(env or {})}, **options)


def output_of(*arguments, **options):
    result = gputime(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def summary_of(capture):
    return json.loads(output_of("report", capture, "--format", "json"))


def rows_of(capture, by, *options):
    return json.loads(output_of("report", capture, "--by", by, "--format", "json", *options))


def inspected(binary, *options):
    return json.loads(output_of("inspect", binary, "--format", "json", *options))["kernels"]


def query(capture, sql):
    return json.loads(output_of("query", capture, sql, "--format", "json"))


def by_name(items, key="name"):
    return {item[key]: item for item in items}


def calls_of(summary):
    return {kernel["name"]: kernel["calls"] for kernel in summary["kernels"]}


def measured_of(summary):
    return {kernel["name"]: (kernel["measured_launches"], kernel["calls"]) for kernel in summary["kernels"]}


def kinds_of(summary):
    return [finding["kind"] for finding in summary["findings"]]


def one_line(text):
    return " ".join(text.split())


def script(helpers, source):
    """The command that runs the source with a helper module of tests/programs in scope."""
    prelude = (
        f"import os, sys, time; sys.path.insert(0, {str(TESTS / 'programs')!r}); from {helpers} import *\n"
    )
    return [sys.executable, "-c", prelude + textwrap.dedent(source)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass
class Recorded:
    status: int
    stdout: str
    screen: str
    capture: Path
    summary: dict


def record(*command, name="test", **options):
    capture = Path(f"{name}.gputime").resolve()
    result = gputime("-o", capture.name, "--force", *command, **options)
    assert "Traceback" not in result.stderr, result.stderr
    print(result.stdout, result.stderr)
    return Recorded(result.returncode, result.stdout, result.stderr, capture, summary_of(capture))


def held_up_sampler(command, seconds, env=None):
    """The summary of a run whose sampler is stopped for a while, from the program's first line on."""
    command, env = [*GPUTIME, "-o", "held.gputime", *command], {**os.environ, **(env or {})}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as recorder:
        recorder.stdout.readline()
        worker = worker_of(recorder.pid)
        os.kill(worker, signal.SIGSTOP)
        time.sleep(seconds)
        os.kill(worker, signal.SIGCONT)
        recorder.stdout.read()
    return summary_of("held.gputime")


def assert_refused(result, *words):
    assert result.returncode == 2, result.stderr
    assert "Traceback" not in result.stderr
    for word in words:
        assert word in result.stderr
