"""--instructions beside ncu's SourceCounters on the same launches, and --hotspots.

Usage: instruction_cost.py [ROUNDS]
"""

import functools
import json
import os
import subprocess
import sys

from harness import CAPTURE, GPUTIME, Figures, capture_bytes, compare, in_scratch_folder, timed, under_gputime
from peers import WORKLOADS, Command, ncu_source_command

STEP, KNOWN = [sys.executable, str(WORKLOADS / "step.py")], ["./known"]
# The first launch of each kernel with each shape, as --launches 1 takes them.
FIRST_LAUNCHES = ["--filter-mode", "per-launch-config", "--launch-count", "1"]


def with_gputime(load: str, command: Command, *options: str) -> Figures:
    wall_s = timed(under_gputime(command, *options)).wall_s
    kernels = json.loads(timed([*GPUTIME, "report", CAPTURE, "--format", "json"]).output)["kernels"]
    figures = {f"{load}, s": wall_s, f"{load}, MiB": capture_bytes() / 2**20}
    if "--instructions" in options:
        assert all(kernel["instructions"] for kernel in kernels)
        figures[f"{load}, launches"] = sum(kernel["measured_launches"] for kernel in kernels)
    return figures


def with_ncu(load: str, command: Command) -> Figures:
    result = timed(ncu_source_command(command, *FIRST_LAUNCHES))
    return {f"{load}, s": result.wall_s, f"{load}, launches": result.output.count("==PROF== Profiling")}


def on_both(measure) -> Figures:
    return measure("step", STEP) | measure("known", KNOWN)


if __name__ == "__main__":
    os.environ.update(WARM="0", STEPS="2")
    with in_scratch_folder():
        subprocess.run(
            ["nvcc", "-O2", "-arch=native", "-lineinfo", WORKLOADS / "known.cu", "-o", "known"], check=True
        )
        timed(STEP)  # fills the caches of files
        variants = {
            "bare": lambda load, command: {f"{load}, s": timed(command).wall_s},
            "--launches 1": lambda *load: with_gputime(*load, "--instructions", "--launches", "1"),
            "--instructions": lambda *load: with_gputime(*load, "--instructions"),
            "--hotspots": lambda *load: with_gputime(*load, "--hotspots"),
            "ncu": with_ncu,
        }
        rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 3
        compare({name: functools.partial(on_both, measure) for name, measure in variants.items()}, rounds)
