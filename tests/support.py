"""Runs gputime as users do: as a command."""

import importlib.metadata
import json
import os
import re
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


def build(source, *options):
    """Compiles a file of tests/programs into the working folder."""
    nvtx = folder_of("nvidia-nvtx", "nvToolsExt.h").parent
    output = f"./{Path(source).stem}"
    subprocess.run(
        ["g++", f"-I{nvtx}", TESTS / "programs" / source, *options, "-pthread", "-o", output], check=True
    )
    return output


def on_fake(environment):
    return [f"-L{environment['LD_LIBRARY_PATH']}", "-l:libcuda.so.1", "-ldl"]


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


def armed(**variables):
    """The environment after `eval "$(gputime env)"`, with these too."""
    command = ["sh", "-c", 'eval "$("$@")" && env -0', "sh", *GPUTIME, "env"]
    listed = subprocess.check_output(command, env={**os.environ, **variables}, text=True)
    return dict(entry.split("=", 1) for entry in listed.split("\0") if entry)


def run_armed(*command, **variables):
    done = subprocess.run(command, env=armed(**variables), capture_output=True, text=True, timeout=200)
    assert "Traceback" not in done.stderr, done.stderr
    print(done.stdout, done.stderr)
    return done


def log_rows(path="cuda_profile_0.log"):
    """The rows of a log in either format, as texts by column."""
    lines = [line for line in Path(path).read_text().splitlines() if not line.startswith(("#", "NV_Warning"))]
    if "_PROFILE_CSV 1" in Path(path).read_text():
        return [dict(zip(lines[0].split(","), line.split(","), strict=False)) for line in lines[1:]]
    assert all(line.endswith(" ] ") for line in lines[1:])
    return [dict(re.findall(r"(\w+)=\[ (.*?) \] ", line)) for line in lines[1:]]


def methods_in(path="cuda_profile_0.log"):
    return [row["method"] for row in log_rows(path)]


def printed_by(command, env=None):
    """What a script prints as JSON."""
    done = subprocess.run(
        command, env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=200
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return json.loads(done.stdout)


def line_of(path, text):
    (number,) = [number for number, line in enumerate(Path(path).read_text().splitlines(), 1) if text in line]
    return number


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


def srun(size, *arguments, env, ranks=None, cwd=None, **variables):
    """Starts the ranks as Slurm does, and gives what each printed."""
    job = {**os.environ, **env, "SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": str(size)}
    started = [
        subprocess.Popen(
            [*GPUTIME, *arguments],
            env={**job, "SLURM_PROCID": str(rank), **variables},
            cwd=cwd,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in ranks or range(size)
    ]
    return [process.communicate(timeout=200)[1] for process in started]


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
