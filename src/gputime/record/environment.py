"""The variables that make CUDA, OpenCL and NVTX load the collector."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from gputime.native import native_file
from gputime.record.ranks import NOTED
from gputime.vendors.amd.driver import main_arch
from gputime.vendors.nvidia.cupti import cupti_for_old_gpus

INJECTION, NVTX = "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"
LAYERS, DRIVERS, DRIVERS_COPY = "OPENCL_LAYERS", "OCL_ICD_FILENAMES", "GPUTIME_ICD_FILENAMES"
PYTHON, STREAMS = "GPUTIME_PYTHON", "GPUTIME_STREAMS"
LOG_SWITCHES = ("COMPUTE_PROFILE", "CUDA_PROFILE")
COLLECTOR, _SHIM = "libgputime.so", "libgputime_shim.so"
_OF_ONE_RUN = tuple(
    f"GPUTIME_{name}"
    for name in ("RECORDER", "DEPTH", "RANGE", "CALLERS", "PAUSED", "FROM_NS", "UNTIL_NS", "LOGS")
)
_DRIVER_NODES = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg")  # the last is WSL's


def is_taken(environment: Mapping[str, str], variable: str) -> bool:
    """For the variables that have room for one tool."""
    return Path(environment.get(variable) or COLLECTOR).name != COLLECTOR


def other_profiler(environment: Mapping[str, str]) -> str | None:
    """Why CUDA cannot be recorded, if another tool has its one place for a profiler."""
    if not is_taken(environment, INJECTION):
        return None
    return (
        f"CUDA work was not recorded: another profiler is attached ({INJECTION} is "
        f"{environment[INJECTION]}). Run gputime outside it, or unset that variable."
    )


def cuda_missing(environment: Mapping[str, str]) -> str | None:
    if not any(Path(node).exists() for node in _DRIVER_NODES):
        return "CUDA has no GPU here: no NVIDIA driver is loaded."
    if environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA has no GPU here: CUDA_VISIBLE_DEVICES hides them all."
    return None


def counts_on_amd(environment: Mapping[str, str]) -> bool:
    """Whether a depth is for AMD's GPUs. Where both vendors' are visible, it is for NVIDIA's."""
    return cuda_missing(environment) is not None and main_arch() is not None


def arming(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to set. With these alone, the collector loads and does nothing."""
    collector, shim = str(native_file(COLLECTOR)), str(native_file(_SHIM))

    def others_in(variable: str, ours: str) -> list[str]:
        return [name for name in environment.get(variable, "").split(":") if name and Path(name).name != ours]

    added = {variable: collector for variable in (INJECTION, NVTX) if not is_taken(environment, variable)}
    # The first layer lies closest to the driver, so other layers see the program's calls unchanged.
    added[LAYERS] = ":".join([collector, *others_in(LAYERS, COLLECTOR)])
    added[DRIVERS] = ":".join([*others_in(DRIVERS, _SHIM), shim])
    if ":" in added[DRIVERS]:
        added[DRIVERS_COPY] = added[DRIVERS]  # see collector/opencl/entry.cpp
    return added


def arming_for_logs(environment: Mapping[str, str]) -> dict[str, str]:
    return {**arming(environment), PYTHON: sys.executable}


def stand_by() -> None:
    """Has OpenCL and NVTX load the collector into this process: each looks for it only at its first call."""
    for name, value in {**arming(os.environ), "GPUTIME_IMPORTED": str(os.getpid())}.items():
        if name != INJECTION:
            os.putenv(name, value)


def of_recording(environment: Mapping[str, str], streams: Path) -> dict[str, str]:
    added = {STREAMS: str(streams), "GPUTIME_NOTED": NOTED}
    if not environment.get("GPUTIME_CUPTI") and (cupti := cupti_for_old_gpus()):
        added["GPUTIME_CUPTI"] = str(cupti)
    if any(map(environment.get, LOG_SWITCHES)):
        added["GPUTIME_LOGS"] = "1"
    return added


def armed(environment: Mapping[str, str], added: Mapping[str, str]) -> dict[str, str]:
    # Those of an enclosing run would have the program ask the wrong recorder.
    kept = {name: value for name, value in environment.items() if name not in _OF_ONE_RUN}
    return {**kept, **arming(environment), **added}
