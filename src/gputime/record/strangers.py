"""Whether a GPU is in use by a process that is not being recorded."""

from pathlib import Path
from typing import Any

from gputime.capture import framing

STRANGER = "Another program used this GPU, and the counters cannot tell the two apart. Use an idle GPU."
# The kernel gives the host's own namespace of process ids this number.
_HOST_NAMESPACE = 0xEFFFFFFC


def recorded_pids(streams: Path) -> set[int]:
    """A process makes its stream in cuInit, before it can be on a GPU."""
    names = (path.stem.split("-") for path in streams.glob(f"*{framing.SUFFIX}"))
    return {int(pid) for api, pid, *_ in names if api in ("cuda", "opencl")}


def living(pids: set[int]) -> set[int]:
    return {pid for pid in pids if Path(f"/proc/{pid}").exists()}


def are_strangers(listed: set[int], recorded: set[int], alive: int, on_host: bool) -> bool:
    if on_host or listed & recorded:
        return bool(listed - recorded)
    return len(listed) > alive  # in a container, NVML may give the host's ids


def has_strangers(gpu: Any, streams: Path) -> bool:
    from gputime.vendors.nvidia import nvml

    namespace = Path("/proc/self/ns/pid")
    on_host = namespace.exists() and namespace.stat().st_ino == _HOST_NAMESPACE
    alive = set() if on_host else living(recorded_pids(streams))  # one may end while NVML answers
    listed = nvml.pids_on(gpu)
    recorded = recorded_pids(streams)
    return are_strangers(listed, recorded, 0 if on_host else len(alive | living(recorded)), on_host)
