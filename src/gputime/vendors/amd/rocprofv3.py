"""Finding rocprofv3, and its command line."""

import contextlib
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gputime.errors import GputimeError

# The first with --pmc and --memory-allocation-trace.
OLDEST = (6, 4)
_TRACES = ["--hip-runtime-trace", "--marker-trace", "--memory-copy-trace", "--memory-allocation-trace"]
# It keeps a set of the range's numbers for each kernel that is loaded.
_LONGEST_RANGE = 1000


def find(environment: Mapping[str, str]) -> str:
    folders = [environment.get("PATH", ""), f"{environment.get('ROCM_PATH') or '/opt/rocm'}/bin"]
    if not (path := shutil.which("rocprofv3", path=":".join(filter(None, folders)))):
        raise GputimeError("rocprofv3 was not found. Install ROCm's rocprofiler-sdk, or set ROCM_PATH.")
    with contextlib.suppress(OSError):
        found = re.match(r"(\d+)\.(\d+)", (Path(path).resolve().parents[1] / ".info/version").read_text())
        if found and (int(found[1]), int(found[2])) < OLDEST:
            raise GputimeError(
                f"{path} is of ROCm {found[0]}. Install ROCm {OLDEST[0]}.{OLDEST[1]} or later."
            )
    if environment.get("ROCP_TOOL_LIBRARIES"):
        raise GputimeError(
            "Another ROCm profiler is attached. Run gputime outside it, or unset ROCP_TOOL_LIBRARIES."
        )
    return path


def choosing(pattern: str | None, first: int, end: int) -> list[str]:
    """The options that count only some launches of some kernels. They may let more through."""
    if pattern and re.search(
        r"\(\?[^:=!]|[*+?}]\+|\\[AZ]|\{(?!\d+(,\d*)?\})", re.sub(r"\\[^AZ]", "", pattern)
    ):
        raise GputimeError(
            f"--kernel '{pattern}' goes to rocprofv3, which takes only ECMAScript's syntax. Simplify it."
        )
    ranged = ["--kernel-iteration-range", f"[{first + 1}-{end}]"] * (end - first <= _LONGEST_RANGE)
    return [f"--kernel-include-regex={pattern}"] * bool(pattern) + ranged


def options(folder: Path, counters: Sequence[str], traces: bool) -> list[str]:
    """CSV is the one format that every version writes, and that stays small with millions of calls."""
    files = ["--output-format", "csv", "-d", str(folder), "-o", "%pid%"]
    # At its usual level it names each file that it opens, on the program's stderr.
    return [
        *["--pmc", *counters] * bool(counters),
        "--kernel-trace",
        *_TRACES * traces,
        *files,
        "--log-level",
        "fatal",
    ]
