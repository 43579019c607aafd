"""Checks a machine by recording the demo programs on it."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gputime.analysis.results import Summary
from gputime.analysis.summary import summarise
from gputime.capture.schema import Recording
from gputime.demo import FIXES, command_for, problem_with
from gputime.errors import GputimeError
from gputime.loading import opened
from gputime.record.cpu_cycles import can_count
from gputime.record.environment import INJECTION, PYTHON, arming_for_logs, other_profiler
from gputime.record.recorder import Options
from gputime.record.run import Run, recorded
from gputime.vendors.amd import driver, rocprofv3
from gputime.vendors.nvidia import nvml

_KFD = Path("/dev/kfd")


@dataclass
class Check:
    name: str
    ok: bool
    detail: str
    fix: str | None = None


def _collector() -> Check:
    try:
        arming_for_logs({})
    except GputimeError as error:
        return Check("collector", False, str(error), "Install gputime again with pip.")
    return Check("collector", True, "Installed.")


def _armed(environment: Mapping[str, str]) -> Check:
    name, fix = "CUDA_PROFILE", 'Put eval "$(gputime env)" in your shell\'s profile.'
    if other_profiler(environment):
        return Check(name, False, f"Not armed: another tool has {INJECTION}.", f"Unset that. {fix}")
    wanted = arming_for_logs({})
    # Any name of this Python will do, and any order in the lists.
    present = {
        os.path.realpath(path)
        for variable in wanted
        for path in environment.get(variable, "").split(":")
        if path
    }
    lacking = [
        variable
        for variable, path in wanted.items()
        if os.path.realpath(path) not in present or variable not in environment
    ]
    if not lacking:
        return Check(name, True, "Armed: CUDA_PROFILE=1 writes a log.")
    cause = (
        "Not armed"
        if len(lacking) > 1 and PYTHON not in environment
        else f"Not armed for this installation ({', '.join(lacking)})"
    )
    return Check(name, False, f"{cause}, so CUDA_PROFILE=1 may write no log.", fix)


def _counters(name: str, summary: Summary, recording: Recording) -> Check:
    device = summary.timed_devices[0]
    if device.counters:
        return Check(name, True, "Sampled them during the test.")
    cause, _, fix = recording.unsampled.get(device.key, "None came back. Run it again.").partition(". ")
    return Check(
        name, False, f"{cause.rstrip('.')}. GPU cycles are estimated, and --counters fails.", fix or None
    )


def _cpu_cycles() -> Check:
    if can_count():
        return Check("CPU cycles", True, "The CPU's counter can be read.")
    return Check(
        "CPU cycles",
        False,
        "There is no counter to read, so they are estimated from CPU time.",
        "Set kernel.perf_event_paranoid to 2 or less; a virtual machine needs a virtual PMU, and Docker "
        "--cap-add PERFMON.",
    )


def _api_checks(api: str, name: str, environment: Mapping[str, str]) -> list[Check]:
    tracing = f"{name} tracing"
    if problem := problem_with(api):
        return [Check(tracing, False, problem, FIXES[api])]
    with (
        tempfile.TemporaryDirectory(prefix="gputime-") as scratch,
        recorded(command_for(api), environment, Options(Path(scratch, "check"))) as run,
    ):
        if run.capture is None:
            return [
                Check(tracing, False, " ".join(run.recording.failures), "Set TMPDIR to a folder with room.")
            ]
        with opened(run.capture, [run.recording]) as store:
            summary = summarise(store)
    traced = _tracing(api, tracing, run, summary)
    return (
        [traced, _counters("GPU counters", summary, run.recording)]
        if traced.ok and api == "cuda"
        else [traced]
    )


def _tracing(api: str, name: str, run: Run, summary: Summary) -> Check:
    if run.status != 0:
        return Check(name, False, "A test program failed.", "Run gputime demo to see its message.")
    if not summary.complete:
        return Check(
            name, False, " ".join(summary.warnings), "Do as that says, then run gputime doctor again."
        )
    if not summary.kernels:
        fix = (
            "Install the loader of your distribution: sudo apt install ocl-icd-libopencl1"
            if api == "opencl"
            else "Unset the variables of other CUDA tools."
        )
        return Check(name, False, "A test program ran, but the collector was not loaded.", fix)
    devices = ", ".join(device.name for device in summary.devices)
    return Check(name, True, f"Recorded {summary.totals.launches} test launches on {devices}.")


def _nvml() -> Check:
    gpus = nvml.gpus()
    if not gpus:
        return Check(
            "NVML",
            False,
            "No NVIDIA GPU answers, so there are no samples of utilisation, clocks and power.",
            "If there is one, check that nvidia-smi works.",
        )
    return Check(
        "NVML", True, f"Driver {nvml.driver_version()}: {', '.join(map(nvml.name_of, gpus.values()))}."
    )


def _amd(environment: Mapping[str, str]) -> Check:
    name, untried = "AMD", "Live collection has not yet run on AMD hardware"
    if not (gpus := driver.gpus()):
        detail = f"No AMD GPU is visible. The files of rocprofv3 can be read all the same. {untried}."
        return Check(
            name, False, detail, "If there is one, load amdgpu; in a container, pass /dev/kfd and /dev/dri."
        )
    try:
        tool = rocprofv3.find(environment)
    except GputimeError as error:
        cause, _, fix = str(error).partition(". ")
        return Check(name, False, f"{cause}, so HIP is not recorded. {untried}.", fix)
    if _KFD.exists() and not os.access(_KFD, os.R_OK | os.W_OK):
        return Check(
            name,
            False,
            f"You may not open {_KFD}. {untried}.",
            "Have your account added to the group render.",
        )
    names = ", ".join(gpu.device.name for gpu in gpus.values())
    return Check(
        name, True, f"{tool} records {names}. {untried}: compare a first result with rocprofv3's own."
    )


def _folder() -> Check:
    if os.access(".", os.W_OK | os.X_OK):
        return Check("this folder", True, "Captures can be saved here.")
    return Check(
        "this folder",
        False,
        "It is read-only, so captures go to the temporary folder.",
        "Choose a place with -o.",
    )


def run_checks(environment: Mapping[str, str]) -> list[Check]:
    checks = [_collector()]
    if checks[0].ok:
        checks += [
            *_api_checks("cuda", "CUDA", environment),
            *_api_checks("opencl", "OpenCL", environment),
            _armed(environment),
        ]
    return [*checks, _nvml(), _amd(environment), _cpu_cycles(), _folder()]
