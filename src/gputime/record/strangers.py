"""Whether a GPU is in use by a process that is not being recorded."""

import errno
import os
from pathlib import Path
from typing import Any

from gputime.capture import framing
from gputime.record.environment import STREAMS

STRANGER = "Another program used this GPU, and the counters cannot tell the two apart. Use an idle GPU."
# The kernel gives the host's own namespace of process ids this number.
_HOST_NAMESPACE = 0xEFFFFFFC
_EXPECTED = "expected"


def recorded_pids(streams: Path) -> set[int]:
    """A process makes its stream in cuInit, before it can be on a GPU."""
    names = (path.stem.split("-") for path in streams.glob("*-*.*"))
    return {int(pid) for kind, pid, *_ in names if kind in (*framing.APIS, _EXPECTED)}


def expectation(streams: Path, pid: int) -> Path:
    """A file that stands for a process until it has a stream: it may be on a GPU before it is recorded."""
    return streams / f"{_EXPECTED}-{pid}.pid"


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError as error:
        return error.errno not in (errno.ENOENT, errno.ESRCH)


def is_being_written(stream: Path) -> bool:
    pid = framing.pid_of(stream)
    return pid != os.getpid() and is_running(pid) and not framing.is_finished(stream)


def living(pids: set[int]) -> set[int]:
    return {pid for pid in pids if Path(f"/proc/{pid}").exists()}


def is_of_the_capture(pid: int, streams: Path) -> bool:
    """As the other ranks of a job are."""
    try:
        return (
            os.fsencode(f"\0{STREAMS}={streams.parent}/") in b"\0" + Path(f"/proc/{pid}/environ").read_bytes()
        )
    except OSError:
        return False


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
    recorded |= {pid for pid in listed - recorded if is_of_the_capture(pid, streams)}
    return are_strangers(listed, recorded, 0 if on_host else len(alive | living(recorded)), on_host)
