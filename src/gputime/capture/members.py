"""The recorders of one run: one, or a job's. Their times go on one axis, from the start of the first."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputime.capture.schema import CpuCycles, Process, Recording


@dataclass
class Member:
    streams: Path
    recording: Recording
    sealed: Sequence[Path]  # a folder for each stream
    shift_ns: int = 0
    processes: list[Process] = field(default_factory=list)
    devices: set[str] = field(default_factory=set)


def by_host(members: Iterable[Member]) -> dict[str, list[Member]]:
    hosts = defaultdict(list)
    for member in members:
        hosts[member.recording.host].append(member)
    return hosts


def align(members: Sequence[Member]) -> None:
    """Exactly within a host, and between hosts by their clocks."""
    zero_ns = min(member.recording.start_realtime_ns for member in members)
    for neighbours in by_host(members).values():
        first = min((member.recording for member in neighbours), key=lambda one: one.start_monotonic_ns)
        for member in neighbours:
            since_ns = member.recording.start_monotonic_ns - first.start_monotonic_ns
            member.shift_ns = first.start_realtime_ns - zero_ns + since_ns


def place(process: Process, member: Member) -> Process:
    """Moves it to the run's axis."""
    process.end_ns += member.shift_ns
    for error in process.errors:
        error.first_ns += member.shift_ns
    if process.windows:
        process.windows = [[edge + member.shift_ns for edge in window] for window in process.windows]
    if process.rank is None:
        process.rank = member.recording.rank
    return process


def ambiguous_devices(members: Sequence[Member]) -> list[str]:
    """The keys that several hosts have."""
    hosts = defaultdict(set)
    for member in members:
        for device in (device for process in member.processes for device in process.devices):
            hosts[device.key].add(member.recording.host)
    return [key for key, names in hosts.items() if len(names) > 1]


def total(values: Iterable[int | None]) -> int | None:
    """Unknown if any is, or if there are none."""
    listed = list(values)
    return None if not listed or None in listed else sum(filter(None, listed))


def joined(members: Sequence[Member]) -> Recording:
    """As if one recorder had seen it all."""
    first, *others = each = [member.recording for member in members]
    if not others:
        return first
    ends = [one.shift_ns + one.recording.wall_ns for one in members if one.recording.wall_ns is not None]
    cycles = [one.cpu_cycles for one in each if one.cpu_cycles]
    served = {key for one in each for key in one.sampled if key not in one.unsampled}
    failed = next((one for one in each if one.signal or one.exit_code or one.wall_ns is None), first)

    def union(name: str) -> list[str]:
        return list(dict.fromkeys(item for one in each for item in getattr(one, name)))

    return dataclasses.replace(
        first,
        rank=None,
        wall_ns=max(ends, default=None),
        cpu_ns=total(one.cpu_ns for one in each),
        exit_code=failed.exit_code,
        signal=failed.signal,
        cpu_cycles=CpuCycles(
            sum(one.count for one in cycles),
            cycles[0].clock_mhz,
            any(one.estimated for one in cycles),
            any(one.user_only for one in cycles),
        )
        if len(cycles) == len(each)
        else None,
        unsampled={key: why for one in each for key, why in one.unsampled.items() if key not in served},
        failures=union("failures"),
        warnings=union("warnings"),
        sampled=union("sampled"),
        metrics=union("metrics"),
    )
