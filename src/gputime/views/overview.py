"""The lines above the table: busy and idle time, memory and the host."""

import math

from gputime import units
from gputime.analysis.results import Device, Summary

_BARS = "▁▂▃▄▅▆▇█"
_SPARK_LENGTH = 20


def _spark(busy: list[float]) -> str:
    """A dot where the device did nothing at all."""
    step = len(busy) // _SPARK_LENGTH
    shares = [sum(busy[start : start + step]) / step for start in range(0, len(busy), step)]
    return "".join(
        _BARS[min(math.ceil(share * len(_BARS)), len(_BARS)) - 1] if share > 0 else "·" for share in shares
    )


def _busy(device: Device) -> list[str]:
    return [
        f"{units.percent(device.busy_share)}  {_spark(device.busy_over_time)}",
        units.duration(device.busy_ns),
    ]


def _idle(device: Device) -> list[str]:
    if not device.busy_ns:
        return []
    return [
        f"{units.duration(device.startup_ns)} start-up",
        f"{units.duration(device.idle_ns)} between launches",
        f"{units.duration(device.shutdown_ns)} after the last",
    ]


def _memory(summary: Summary) -> list[str]:
    memory = summary.memory
    moved = {copy.direction: units.size(copy.bytes) for copy in summary.copies}
    ways = [
        f"{moved[direction]} {way}"
        for direction, way in (("host to device", "in"), ("device to host", "out"))
        if direction in moved
    ]
    capacity = sum(device.memory_bytes or 0 for device in summary.devices)
    peak = f"{units.size(summary.totals.peak_device_bytes or 0)} peak"
    parts = [f"{peak} of {units.size(capacity)}" if capacity else peak]
    if ways:
        parts.append(f"copied {', '.join(ways)}")
    if memory.never_freed_bytes:
        parts.append(
            f"{units.size(memory.never_freed_bytes)} never freed "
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
    if len(summary.processes) > 1:
        parts.append(f"{len(summary.processes)} processes")
    return parts


def _sampled(device: Device) -> list[str]:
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


def overview(summary: Summary) -> list[tuple[str, list[str]]]:
    """Each line's label and parts."""
    rows = []
    if len(summary.devices) == 1:
        device = summary.devices[0]
        rows += [
            ("GPU busy" if device.kind == "gpu" else "Busy", _busy(device)),
            ("Idle", _idle(device)),
            ("NVML", _sampled(device)),
        ]
    else:
        for number, device in enumerate(summary.devices):
            idle = f"start-up {units.duration(device.startup_ns)}, idle {units.duration(device.idle_ns)}"
            rows.append((f"GPU {number}", [_busy(device)[0], idle, units.size(device.peak_bytes)]))
    rows += [("Memory", _memory(summary)), ("Host", _host(summary))]
    if failed := sum(error.calls for error in summary.errors if not error.harmless):
        rows.append(("Errors", [f"{units.count(failed, 'call')} failed", "all are listed by --format json"]))
    return rows
