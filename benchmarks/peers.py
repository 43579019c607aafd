"""Runs Nsight Systems and Nsight Compute, for the benchmarks and the tests on a GPU."""

import csv
import importlib.metadata
import os
import re
import shutil
import sqlite3
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

WORKLOADS = Path(__file__).parent / "workloads"

Command = Sequence[str | Path]
Environment = Mapping[str, str] | None


def output_of(command: Command, env: Environment = None) -> str:
    result = subprocess.run(command, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


def nsys() -> str:
    """On the PATH, or the copy inside Nsight Compute."""
    bundled = sorted(Path("/opt/nvidia/nsight-compute").glob("*/host/target-linux-*/nsys"))
    return shutil.which("nsys") or str(bundled[-1])


def nsys_command(command: Command, name: str) -> Command:
    """With the options that make it do the same work as gputime."""
    same_work = ["-t", "cuda", "-s", "none", "--cpuctxsw=none", "--cuda-graph-trace=node"]
    return [nsys(), "profile", *same_work, "-f", "true", "-o", name, *command]


def nsys_profile(command: Command, name: str, env: Environment = None) -> str:
    return output_of(nsys_command(command, name), env)


def nsys_kernels(name: str) -> dict[str, tuple[int, int]]:
    """Runs `nsys stats`. Gives launches and nanoseconds by mangled name."""
    output_of(nsys_stats_command(name))
    query = """SELECT value, count(*), sum(end - start) FROM CUPTI_ACTIVITY_KIND_KERNEL
               JOIN StringIds ON id = mangledName GROUP BY value"""
    return {symbol: (calls, ns) for symbol, calls, ns in sqlite3.connect(f"{name}.sqlite").execute(query)}


def nsys_stats_command(name: str) -> Command:
    return [nsys(), "stats", "--force-export=true", "-r", "cuda_gpu_kern_sum", f"{name}.nsys-rep"]


def ncu_command(command: Command, metrics: Sequence[str]) -> Command:
    """Clocks and caches are left as gputime leaves them."""
    options = ["--clock-control", "none", "--cache-control", "none", "--csv", "--page", "raw"]
    printing = ["--print-kernel-base", "mangled", "--print-units", "base"]
    return ["ncu", *options, *printing, "--metrics", ",".join(metrics), *command]


def ncu_launches(
    command: Command, metrics: Sequence[str], env: Environment = None
) -> list[tuple[str, list[float]]]:
    """The mangled name and the metrics of each launch."""
    lines = output_of(ncu_command(command, metrics), env).splitlines()
    rows = list(csv.DictReader(line for line in lines if line.startswith('"')))[1:]  # the first holds units
    return [(row["Kernel Name"], [float(row[name].replace(",", "")) for name in metrics]) for row in rows]


def ncu_source_command(command: Command, *options: str) -> Command:
    return [
        "ncu",
        "--clock-control",
        "none",
        "--section",
        "SourceCounters",
        *options,
        "-f",
        "-o",
        "source",
        *command,
    ]


def ncu_instructions(command: Command) -> dict[str, list[dict[str, str]]]:
    """A row for each instruction, by the mangled name of a kernel that is launched once."""
    output_of(ncu_source_command(command))
    page = ["--page", "source", "--csv", "--print-source", "sass", "--print-kernel-base", "mangled"]
    launches = [
        part.splitlines()
        for part in output_of(["ncu", "-i", "source.ncu-rep", *page]).split('"Kernel Name",')
    ]
    return {lines[0].strip('",'): list(csv.DictReader(lines[1:])) for lines in launches[1:]}


def cuobjdump() -> str:
    return next(
        str(file.locate())
        for file in importlib.metadata.files("nvidia-cuda-cuobjdump") or []
        if file.name == "cuobjdump"
    )


def cuobjdump_functions(path: Path, *options: str) -> Iterator[tuple[str, str, list[str]]]:
    """The architecture, the mangled name and the instructions of each function."""
    env = {**os.environ, "PATH": f"{Path(cuobjdump()).parent}:{os.environ['PATH']}"}  # it runs nvdisasm
    with subprocess.Popen(
        [cuobjdump(), "-sass", *options, path], stdout=subprocess.PIPE, text=True, env=env
    ) as dump:
        arch, name, texts = "", "", []
        for line in dump.stdout or ():
            if found := re.match(r"\s+/\*[0-9a-f]+\*/\s+(.*?)\s*;", line):
                texts.append(" ".join(found[1].split()))
            elif found := re.match(r"\s+(code for|Function :) (\S+)", line):
                arch, name = (found[2], "") if found[1] == "code for" else (arch, found[2])
            elif line.strip().startswith("....") and name:
                yield arch, name, texts
                texts = []
    assert dump.returncode == 0


def cuobjdump_opcodes(path: Path, *options: str) -> list[tuple[str, str, list[tuple[str, int]]]]:
    """Sorted, to compare."""

    def opcodes(texts: list[str]) -> Counter[str]:
        return Counter(text.split()[text.startswith("@")].partition(".")[0] for text in texts)

    return sorted(
        (arch, name, sorted(opcodes(texts).items()))
        for arch, name, texts in cuobjdump_functions(path, *options)
    )


def inspected_opcodes(kernels: list[dict]) -> list[tuple[str, str, list[tuple[str, int]]]]:
    """The same, from the JSON of `gputime inspect`. cuobjdump does not print the f of a family's code."""
    sass = (kernel for kernel in kernels if kernel["arch"].startswith("sm"))
    return sorted(
        (one["arch"].rstrip("f"), one["mangled_name"], sorted(one["opcodes"].items())) for one in sass
    )
