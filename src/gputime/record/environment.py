"""The variables that make CUDA and OpenCL load the collector."""

from collections.abc import Mapping
from pathlib import Path

from gputime.native import native_file
from gputime.vendors.nvidia.cupti import cupti_for_old_gpus

INJECTION = "CUDA_INJECTION64_PATH"
_COLLECTOR, _SHIM = "libgputime.so", "libgputime_shim.so"
_OF_ONE_RUN = ("GPUTIME_RECORDER", "GPUTIME_DEPTH", "GPUTIME_RANGE")
_DRIVER_NODES = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg")  # the last is WSL's


def other_profiler(environment: Mapping[str, str]) -> str | None:
    """Why CUDA cannot be recorded, if another tool has its one place for a profiler."""
    library = environment.get(INJECTION, "")
    if not library or Path(library).name == _COLLECTOR:
        return None
    return (
        f"CUDA work was not recorded: another profiler is attached ({INJECTION} is {library}). Run gputime "
        "outside it, or unset that variable."
    )


def cuda_missing(environment: Mapping[str, str]) -> str | None:
    if not any(Path(node).exists() for node in _DRIVER_NODES):
        return "CUDA has no GPU here: no NVIDIA driver is loaded."
    if environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA has no GPU here: CUDA_VISIBLE_DEVICES hides them all."
    return None


def armed(environment: Mapping[str, str], streams: Path) -> dict[str, str]:
    collector = str(native_file(_COLLECTOR))

    def first_in(variable: str, library: str) -> str:
        others = [
            name
            for name in environment.get(variable, "").split(":")
            if name and Path(name).name != Path(library).name
        ]
        return ":".join([library, *others])

    added = {
        "GPUTIME_STREAMS": str(streams),
        # The first layer lies closest to the driver, so other layers see the program's calls unchanged.
        "OPENCL_LAYERS": first_in("OPENCL_LAYERS", collector),
        "OCL_ICD_FILENAMES": first_in("OCL_ICD_FILENAMES", str(native_file(_SHIM))),
    }
    if ":" in added["OCL_ICD_FILENAMES"]:
        added["GPUTIME_ICD_FILENAMES"] = added["OCL_ICD_FILENAMES"]  # see collector/opencl/entry.cpp
    if not other_profiler(environment):
        added[INJECTION] = collector
    if not environment.get("GPUTIME_CUPTI") and (cupti := cupti_for_old_gpus()):
        added["GPUTIME_CUPTI"] = str(cupti)
    # Those of an enclosing run would have the program ask the wrong recorder.
    kept = {name: value for name, value in environment.items() if name not in _OF_ONE_RUN}
    return {**kept, **added}
