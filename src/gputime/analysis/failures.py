"""Findings about calls that failed."""

from collections.abc import Iterator, Mapping

from gputime import units
from gputime.analysis.names import short_name
from gputime.analysis.results import Finding
from gputime.capture.schema import Device, Error
from gputime.vendors.calls import CUDA_FAULTS, LAUNCH_KINDS

_OUT_OF_MEMORY, _BAD_CONFIGURATION, _NO_CODE_FOR_DEVICE, _PTX_TOO_NEW, _OUT_OF_RESOURCES = 2, 9, 209, 222, 701
_ABOUT_KERNELS = (*LAUNCH_KINDS, "lookup")


def _cause(error: Error, devices: Mapping[str, Device]) -> str:
    limits = [device.limits for device in devices.values()]
    most_threads = max((limit.get("block_threads", 0) for limit in limits), default=0)
    if error.code == _NO_CODE_FOR_DEVICE:
        archs = sorted(
            {
                f"sm_{limit['compute_major']}{limit.get('compute_minor', 0)}"
                for limit in limits
                if "compute_major" in limit
            }
        )
        return (
            "The program has no code for this GPU: compile with "
            f"-arch={archs[0] if len(archs) == 1 else 'native'}."
        )
    if error.code == _PTX_TOO_NEW:
        return "The compiler is newer than the driver: compile with -arch=native, or update the driver."
    if error.block_threads and 0 < most_threads < error.block_threads:
        return (
            f"It asked for {error.block_threads:,} threads a block, and the device allows {most_threads:,}."
        )
    if error.code == _BAD_CONFIGURATION:
        return f"Its grid or block is empty or too large: a block may have {most_threads:,} threads."
    if error.code == _OUT_OF_RESOURCES:
        return "Its blocks need more registers than an SM has: use fewer threads a block."
    if error.driver_message:
        return f"The driver says: {error.driver_message.rstrip('.')}."
    return "The device had too little free memory." if error.code == _OUT_OF_MEMORY else ""


def failure_findings(errors: list[Error], devices: Mapping[str, Device]) -> Iterator[Finding]:
    """A crashed kernel first, then failed launches, then other calls."""
    if fault := next((error for error in errors if error.code in CUDA_FAULTS), None):
        message = (
            f"A kernel crashed with {fault.name}, first reported by {fault.call} at "
            f"{units.duration(fault.first_ns)}. "
            "To find the line, run the program under compute-sanitizer."
        )
        yield Finding("device fault", message, vars(fault))
    rest = [error for error in errors if error.code not in CUDA_FAULTS and not error.harmless]
    for error in sorted(rest, key=lambda error: error.kind not in _ABOUT_KERNELS):
        launch = error.kind in _ABOUT_KERNELS
        if error.kind == "lookup":
            what = f"Loading {short_name(error.kernel) if error.kernel else 'a kernel'}"
        elif launch:
            what = units.count(error.calls, "launch", "launches") + (
                f" of {short_name(error.kernel)}" if error.kernel else ""
            )
        else:
            what = f"{units.count(error.calls, 'call')} of {error.call}"
        message = f"{what} failed with {error.name}. {_cause(error, devices)}".rstrip()
        yield Finding("failed launch" if launch else "failed call", message, vars(error))
