"""Small programs that need only a driver: no compiler, no toolkit and no further package."""

import subprocess
import sys
from pathlib import Path

from gputime.errors import GputimeError

FIXES = {
    "cuda": (
        "On a machine with an NVIDIA GPU, install driver 525 or newer; in a container, pass the GPU in "
        "(docker run --gpus all)."
    ),
    "opencl": "Install your GPU's OpenCL driver, or one for the CPU: sudo apt install pocl-opencl-icd",
}
_PROBE_WAIT_S = 60


def command_for(api: str) -> list[str]:
    return [sys.executable, "-I", str(Path(__file__).with_name(f"{api}.py"))]


def problem_with(api: str) -> str | None:
    """Why the API has no device here. Asked in another process, as a broken driver may crash or hang."""
    try:
        probe = subprocess.run(
            [*command_for(api), "--probe"],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_WAIT_S,
        )
    except subprocess.TimeoutExpired:
        return f"The driver did not answer within {_PROBE_WAIT_S} s."
    return (
        None if probe.returncode == 0 else (probe.stderr.strip().splitlines() or ["The driver crashed."])[-1]
    )


def choose_demo() -> tuple[str, list[str]]:
    problems = []
    for api in FIXES:
        if (problem := problem_with(api)) is None:
            return api, command_for(api)
        problems.append(problem)
    raise GputimeError(f"The demo found no device. {' '.join(problems)} {FIXES['opencl']}")
