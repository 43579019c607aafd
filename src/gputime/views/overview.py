"""The lines above the table: busy and idle time, counters, memory, the host and cycles."""

import math
import re
from collections.abc import Sequence

from gputime import units
from gputime.analysis.results import Sampled, Summary, TimedDevice

_BARS = "▁▂▃▄▅▆▇█"
_SPARK_LENGTH = 20
_MOST_DEVICES = 8
# An idle GPU moves a few megabytes a second.
_IDLE_DRAM_USE = 1e-4


def _spark(shares: Sequence[float | None], least: float = 0) -> str:
    """A dot where there was next to nothing."""
    step = len(shares) // _SPARK_LENGTH
    means = [sum(filter(None, shares[start : start + step])) / step for start in range(0, len(shares), step)]
    return "".join(
        _BARS[min(math.ceil(mean * len(_BARS)), len(_BARS)) - 1] if mean > least else "·" for mean in means
    )


def _share_over_time(share: float, over_time: Sequence[float | None], least: float = 0) -> str:
    return f"{units.percent(share):<4} {_spark(over_time, least)}"


def without_bars(part: str) -> str:
    return re.sub(f" +[{_BARS}·]{{{_SPARK_LENGTH}}}$", "", part)


def _busy(device: TimedDevice) -> list[str]:
    return [
        _share_over_time(device.busy_share, device.busy_over_time),
        units.duration(device.busy_ns),
    ]


def _idle(device: TimedDevice, at_first: str) -> list[str]:
    if not device.busy_ns:
        return []
    return [
        f"{units.duration(device.startup_ns)} {at_first}" * bool(at_first),
        f"{units.duration(device.idle_ns)} between launches",
        f"{units.duration(device.shutdown_ns)} after the last" * bool(at_first),
    ]


def _memory(summary: Summary) -> list[str]:
    memory = summary.memory
    moved = {copy.direction: units.size(copy.bytes) for copy in summary.copies if copy.bytes is not None}
    ways = [
        f"{moved[direction]} {way}"
        for direction, way in (("host to device", "in"), ("device to host", "out"))
        if direction in moved
    ]
    capacity = sum(device.memory_bytes or 0 for device in summary.devices)
    peak = f"{units.size(summary.totals.peak_device_bytes or 0)} peak"
    parts = [
        f"grew by {peak.replace('peak', 'at most')}"
        if memory.is_growth
        else f"{peak} of {units.size(capacity)}"
        if capacity
        else peak
    ]
    if summary.totals.peak_device_bytes is None:
        parts.clear()
    if ways:
        parts.append(f"copied {', '.join(ways)}")
    if memory.never_freed_bytes:
        parts.append(
            f"{units.size(memory.never_freed_bytes)} {'still held' if memory.is_growth else 'never freed'} "
            f"({units.count(memory.never_freed_allocations or 0, 'allocation')})"
        )
    if memory.pooled_bytes:
        parts.append(f"{units.size(memory.pooled_bytes)} in the pool of {' and '.join(memory.pools)}")
    return parts


def _host(summary: Summary) -> list[str]:
    parts = [] if summary.totals.cpu_ns is None else [f"{units.duration(summary.totals.cpu_ns)} CPU"]
    if summary.waits:
        most = summary.waits[0]
        parts.append(
            f"waited {units.duration(summary.totals.wait_ns)}{', most' if len(summary.waits) > 1 else ''} "
            f"in {most.call.removesuffix(' (blocking)')}"
        )
    if summary.ranks:
        hosts = len({rank.host for rank in summary.ranks})
        parts.append(f"{units.count(len(summary.ranks), 'rank')} on {units.count(hosts, 'host')}")
    elif len(summary.processes) > 1:
        parts.append(f"{len(summary.processes)} processes")
    return parts


def _readings(device: TimedDevice) -> list[str]:
    if not (samples := device.samples):
        return []
    peaks = [
        units.size(samples.peak_memory_bytes) if samples.peak_memory_bytes else "",
        f"{samples.peak_sm_clock_mhz} MHz" if samples.peak_sm_clock_mhz else "",
        f"{samples.peak_power_w:.0f} W" if samples.peak_power_w else "",
    ]
    return [
        "" if samples.mean_utilisation is None else f"{units.percent(samples.mean_utilisation)} utilised",
        f"up to {', '.join(filter(None, peaks))}" if any(peaks) else "",
        "(whole GPU, sampled)",
    ]


def sm_parts(sampled: Sampled, label: str | None = None) -> list[str]:
    """With a label, SM activity comes first."""
    activity, occupancy, ipc = sampled.sm_activity, sampled.achieved_occupancy, sampled.ipc
    return [
        f"{label}{units.percent(activity)} active" if label and activity is not None else "",
        "" if occupancy is None else f"occupancy {units.percent(occupancy)}",
        "" if ipc is None else f"IPC {ipc:.2f}",
        f"tensor {units.percent(sampled.tensor_use)}" if sampled.tensor_use else "",
    ]


def dram_share(sampled: Sampled, label: str) -> str:
    return "" if sampled.dram_use is None else f"{label}{units.percent(sampled.dram_use)} of peak"


def _counters(device: TimedDevice) -> list[tuple[str, list[str]]]:
    if not (sampled := device.counters):
        return []
    rows = []
    if sampled.sm_activity is not None:
        share = _share_over_time(sampled.sm_activity, sampled.over_time["sm_activity"])
        part = "" if sampled.kernel_coverage == 1 else "(in part)"
        rows.append(("SM active", [share, *sm_parts(sampled), part]))
    if sampled.dram_use is not None:
        share = _share_over_time(sampled.dram_use, sampled.over_time["dram_use"], _IDLE_DRAM_USE)
        moved = (
            f"{units.size(sampled.dram_read_bytes or 0)} read, {units.size(sampled.dram_write_bytes or 0)} "
            "written"
        )
        rows.append(("DRAM use", [share, moved, "" if sampled.coverage == 1 else "(in part)"]))
    return rows


def _wall(summary: Summary) -> list[str]:
    if not (overlap := summary.overlap) or not summary.totals.gpu_busy_ns:
        return []
    parts = {
        "host only": overlap.host_only_ns,
        "both": overlap.both_ns,
        "GPU only": overlap.gpu_only_ns,
        "host waiting": overlap.host_waiting_ns,
    }
    return [", ".join(f"{units.duration(ns)} {name}" for name, ns in parts.items())]


def _cycles(summary: Summary) -> list[str]:
    totals = summary.totals

    def shown(key: str, label: str, mhz: float | None = None) -> str:
        if (cycles := getattr(totals, key)) is None:
            return ""
        about = "~" if summary.provenance[key] == "estimated" else ""
        return f"{label} {about}{units.quantity(cycles)}" + (f" at {units.clock(mhz)}" if mhz else "")

    active = (
        "" if totals.gpu_active_cycles is None else f", {units.quantity(totals.gpu_active_cycles)} active"
    )
    parts = [
        shown(
            "cpu_cycles", "CPU (user mode)" if totals.cpu_cycles_user_only else "CPU", totals.cpu_clock_mhz
        ),
        shown("gpu_elapsed_cycles", "GPU", totals.gpu_clock_mhz) + active,
        shown("cycles", "sum"),
    ]
    return [*parts, "(~ is estimated)" if "~" in "".join(parts) else ""]


def _devices(devices: list[TimedDevice], at_first: str) -> list[tuple[str, list[str]]]:
    if len(devices) == 1:
        device = devices[0]
        return [
            ("GPU busy" if device.kind == "gpu" else "Busy", _busy(device)),
            *_counters(device),
            ("Idle", _idle(device, at_first)),
            ("amdgpu" if device.arch else "NVML", _readings(device)),
        ]
    if len(devices) > _MOST_DEVICES:
        ranked = sorted(devices, key=lambda device: device.busy_share)
        picks = {"least": ranked[0], "median": ranked[(len(ranked) - 1) // 2], "most": ranked[-1]}
        return [
            (
                "GPUs busy" * (label == "least"),
                [_busy(one)[0], f"{label}: GPU {devices.index(one)} on {one.host}"],
            )
            for label, one in picks.items()
        ]
    rows = []
    for number, device in enumerate(devices):
        idle = (
            f"{at_first} {units.duration(device.startup_ns)}, " * bool(at_first)
            + f"idle {units.duration(device.idle_ns)}"
        )
        sampled = device.counters
        counted = [*sm_parts(sampled, "SMs "), dram_share(sampled, "DRAM ")] if sampled else []
        peak = "" if device.peak_bytes is None else units.size(device.peak_bytes)
        rows.append((f"GPU {number}", [_busy(device)[0], idle, peak, *counted]))
    return rows


def overview(summary: Summary) -> list[tuple[str, list[str]]]:
    """Each line's label and parts. Where launches ran alone, none that depends on the program's timing."""
    rows = [("Memory", _memory(summary))]
    if summary.keeps_timing:
        timing = [("Host", _host(summary)), ("Wall", _wall(summary)), ("Cycles", _cycles(summary))]
        at_first = (
            "before the first"
            if (summary.totals.stretch_ns or [0])[0]
            else "start-up" * (not summary.imported)
        )
        rows = [*_devices(summary.timed_devices, at_first), *rows, *timing]
    if failed := sum(error.calls for error in summary.errors if not error.harmless):
        rows.append(("Errors", [f"{units.count(failed, 'call')} failed", "all are listed by --format json"]))
    return rows
