"""The CPU cycles of the program, with all its threads and children."""

import contextlib
import ctypes
import os
import re
import struct
from pathlib import Path

from gputime.capture.schema import CpuCycles

CYCLES = (0, 0)  # perf_event_open's type and config
_SYSCALLS = {"x86_64": 298, "aarch64": 241}
# The first version of perf_event_attr: type, size, config, two unused, read_format, flags, and the rest.
_ATTRIBUTES = struct.Struct("=IIQ16xQQ16x")
_WITH_TIMES = 0b11  # enabled and running
_DISABLED, _INHERIT, _USER_ONLY, _ENABLE_ON_EXEC = 1 << 0, 1 << 1, 0b11 << 5, 1 << 12
_CLOSE_ON_EXEC = 8
# A counter that ran for less of the time was shared with another, or covers one kind of core only.
_WHOLE_SHARE = 0.999


def _open(event: tuple[int, int], flags: int) -> int:
    if not (number := _SYSCALLS.get(os.uname().machine)):
        return -1
    flags |= _DISABLED | _INHERIT | _ENABLE_ON_EXEC
    attributes = ctypes.create_string_buffer(
        _ATTRIBUTES.pack(event[0], _ATTRIBUTES.size, event[1], _WITH_TIMES, flags)
    )
    this_thread, any_cpu, no_group, options = map(ctypes.c_long, (0, -1, -1, _CLOSE_ON_EXEC))
    return int(ctypes.CDLL(None).syscall(number, attributes, this_thread, any_cpu, no_group, options))


def can_count() -> bool:
    descriptor = _open(CYCLES, _USER_ONLY)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


def clock_mhz() -> float | None:
    """The fastest present rate of the cores that we may use: the program has just left one of them."""
    for pattern, name, step in (
        ("/sys/devices/system/cpu/cpu{}/cpufreq/scaling_cur_freq", r"(\d+)", 1000),
        ("/proc/cpuinfo", r"cpu MHz\s*: ([\d.]+)", 1),
    ):
        with contextlib.suppress(OSError, ValueError):
            paths = {pattern.format(cpu) for cpu in os.sched_getaffinity(0)}
            return (
                max(float(rate) for path in paths for rate in re.findall(name, Path(path).read_text())) / step
            )
    return None


class CycleCounter:
    """Counts in each program that this thread starts from now on, from its exec."""

    def __init__(self, event: tuple[int, int] = CYCLES) -> None:
        self._descriptor = _open(event, 0)
        self._user_only = self._descriptor < 0  # all that Linux allows by default
        if self._user_only:
            self._descriptor = _open(event, _USER_ONLY)

    def read(self, user_ns: int, system_ns: int) -> CpuCycles | None:
        """Closes the counter. With none, the cycles are estimated from the program's CPU time."""
        count = enabled_ns = running_ns = 0
        if self._descriptor >= 0:
            with contextlib.suppress(OSError, struct.error):
                count, enabled_ns, running_ns = struct.unpack("=3Q", os.read(self._descriptor, 24))
            os.close(self._descriptor)
        if count and running_ns:
            count = count * enabled_ns // running_ns
            share = user_ns / max(user_ns + system_ns, 1) if self._user_only else 1
            mhz = count * 1000 / (enabled_ns * share) if share else None
            return CpuCycles(count, mhz, running_ns < _WHOLE_SHARE * enabled_ns, self._user_only)
        return CpuCycles.estimate(user_ns + system_ns, clock_mhz())
