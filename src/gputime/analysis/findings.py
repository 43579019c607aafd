"""The few things most worth acting on: failures first, then what costs most time."""

import math
from collections.abc import Callable, Iterator

from gputime import units
from gputime.analysis.failures import failure_findings
from gputime.analysis.idle import Cause
from gputime.analysis.ranks import named, usual_compute_ns
from gputime.analysis.results import Finding, Shape, Summary, TimedDevice
from gputime.capture.store import Store

MOST_FINDINGS = 3
# A kernel must take this share of all kernels' time, and copies this share of all time on the GPU.
_NOTABLE_SHARE = 0.1
_IDLE_SHARE = 0.3  # of the busy and idle time together
_NOTABLE_IDLE_NS = 20_000_000
_MANY_LAUNCHES = 100
# Below this a kernel's time is the cost of starting it, and a larger grid would not shorten it.
_SHORT_KERNEL_NS = 10_000
# Library kernels keep a few words on the stack for rare paths, such as the sine of a huge angle.
_NOTABLE_LOCAL_BYTES = 64
# Smaller copies are bound by latency, which pinning barely helps.
_LARGE_COPY_BYTES = 256 << 10

# The nanoseconds that a finding concerns, and the finding.
Weighed = Iterator[tuple[int, Finding]]
# Gives the main cause of a device's idle time, and its nanoseconds.
Blame = Callable[[str], tuple[Cause, int]]


def _kernel_ns(summary: Summary) -> int:
    return sum(kernel.gpu_ns or 0 for kernel in summary.kernels)


def _idle(summary: Summary, blame: Blame, has_callers: bool) -> Weighed:
    def lost_ns(device: TimedDevice) -> int:
        idle_ns = device.idle_ns - device.short_gap_ns
        return idle_ns * (idle_ns >= max(_NOTABLE_IDLE_NS, _IDLE_SHARE * (device.idle_ns + device.busy_ns)))

    device = max(summary.timed_devices, key=lost_ns, default=None)
    if not device or not (idle_ns := lost_ns(device)):
        return
    span_ns = device.idle_ns + device.busy_ns
    which = "The GPU" if len(summary.devices) == 1 else f"GPU {summary.devices.index(device)}"
    cause, cause_ns = blame(device.key)
    how_much = (
        "mostly" if 2 * cause_ns > device.idle_ns else f"{units.percent(cause_ns / device.idle_ns)} of that"
    )
    message = (
        f"{units.percent(device.idle_ns / span_ns)} idle, {how_much} {cause.words}. "
        f"{which} sat idle for {units.duration(device.idle_ns)} after the first launch; "
        f"the longest gap, {units.duration(device.longest_gap_ns)}, began at "
        f"{units.duration(device.longest_gap_start_ns or 0)}. "
        + (
            "See gputime report --by idle."
            if has_callers or device.arch or summary.imported
            else "Add --callers for the line."
        )
    )
    evidence = {
        name: getattr(device, name) for name in ("key", "idle_ns", "longest_gap_ns", "longest_gap_start_ns")
    }
    yield (
        idle_ns,
        Finding("idle GPU", message, {**evidence, "cause": vars(cause), "cause_ns": cause_ns}),
    )


def _launch_bound(summary: Summary) -> Weighed:
    launches, gap_ns = summary.totals.launches, sum(device.short_gap_ns for device in summary.timed_devices)
    gaps = sum(device.short_gaps for device in summary.timed_devices)
    if min(launches, gaps) >= _MANY_LAUNCHES and gap_ns >= (summary.totals.gpu_busy_ns or 0) / 2:
        mean_ns = _kernel_ns(summary) // launches
        message = (
            f"Launch-bound: {launches:,} launches run {units.duration(mean_ns)} each, and the GPU waits "
            f"{units.duration(gap_ns / gaps)} "
            f"for the next, {units.duration(gap_ns)} in all. Fuse kernels, give each more work, or replay "
            "them as a graph."
        )
        yield (
            gap_ns,
            Finding(
                "launch-bound",
                message,
                {"launches": launches, "mean_ns": mean_ns, "gaps": gaps, "gap_ns": gap_ns},
            ),
        )


def _stragglers(summary: Summary) -> Weighed:
    if late := sorted((rank for rank in summary.ranks if rank.straggler), key=lambda rank: -rank.compute_ns):
        usual_ns, most_ns = usual_compute_ns(summary.ranks), late[0].compute_ns
        message = (
            f"{named(late)} computed for {'up to ' * (len(late) > 1)}{units.duration(most_ns)}, against the "
            f"median rank's {units.duration(usual_ns)}. See gputime report --by rank."
        )
        evidence = {"ranks": [rank.rank for rank in late], "compute_ns": most_ns, "median_ns": usual_ns}
        yield (most_ns - usual_ns) * len(summary.ranks), Finding("straggler", message, evidence)


def _words(summary: Summary, shape: Shape) -> tuple[str, str]:
    """The vendor's for its cores, and its compiler's option that lists a kernel's resources."""
    is_amds = any(device.arch and device.key == shape.device for device in summary.devices)
    return ("CUs", "-Rpass-analysis=kernel-resource-usage") if is_amds else ("SMs", "nvcc -Xptxas -v")


def _small_grids(summary: Summary) -> Weighed:
    notable_ns = _NOTABLE_SHARE * _kernel_ns(summary)
    sms = {device.key: device.sm_count or 0 for device in summary.devices}
    for kernel in summary.kernels:
        # A grid a little under the SM count is a library's choice of tile, not a mistake.
        small = [
            shape
            for shape in kernel.shapes
            if shape.grid
            and 2 * math.prod(shape.grid) <= sms[shape.device]
            and (shape.gpu_ns or 0) >= _SHORT_KERNEL_NS * shape.calls
        ]
        gpu_ns = sum(shape.gpu_ns or 0 for shape in small)
        if small and gpu_ns >= notable_ns:
            blocks, sm_count = math.prod(small[0].grid or []), sms[small[0].device]
            message = (
                f"{kernel.name} has {units.count(blocks, 'block')} for {sm_count} "
                f"{_words(summary, small[0])[0]}, so it leaves "
                f"{units.percent(1 - blocks / sm_count)} "
                f"of them unused for {units.duration(small[0].gpu_ns or 0)}. Split its work into more blocks."
            )
            yield (
                gpu_ns,
                Finding(
                    "small grid",
                    message,
                    {"kernel": kernel.name, "blocks": blocks, "sm_count": sm_count, "gpu_ns": gpu_ns},
                ),
            )


def _pageable_copies(summary: Summary) -> Weighed:
    large = [
        copy
        for copy in summary.copies
        if copy.pageable_calls and (copy.pageable_bytes or 0) >= _LARGE_COPY_BYTES * copy.pageable_calls
    ]
    size, gpu_ns = (
        sum(copy.pageable_bytes or 0 for copy in large),
        sum(copy.pageable_gpu_ns for copy in large),
    )
    if gpu_ns and summary.totals.gpu_ns and gpu_ns >= _NOTABLE_SHARE * summary.totals.gpu_ns:
        message = (
            f"Copying {units.size(size)} of pageable memory took {units.duration(gpu_ns)} at "
            f"{units.bandwidth(size * 1e9 / gpu_ns)}, "
            f"{units.percent(gpu_ns / summary.totals.gpu_ns)} of GPU time. Pin it: cudaMallocHost, "
            "pin_memory or CL_MEM_ALLOC_HOST_PTR."
        )
        yield gpu_ns, Finding("pageable copies", message, {"bytes": size, "gpu_ns": gpu_ns})


def _local_memory(summary: Summary) -> Weighed:
    notable_ns = _NOTABLE_SHARE * _kernel_ns(summary)
    on_gpu = {device.key for device in summary.devices if device.kind == "gpu"}  # a CPU has a stack anyway
    for kernel in summary.kernels:
        local_bytes = kernel.local_bytes or 0
        if (
            local_bytes >= _NOTABLE_LOCAL_BYTES
            and kernel.shapes[0].device in on_gpu
            and kernel.gpu_ns
            and kernel.gpu_ns >= notable_ns
        ):
            message = (
                f"{kernel.name} keeps {local_bytes:,} bytes a thread in slow local memory: spilled "
                "registers, or an array indexed at run time. "
                f"{_words(summary, kernel.shapes[0])[1]} says which."
            )
            yield (
                kernel.gpu_ns,
                Finding(
                    "local memory",
                    message,
                    {"kernel": kernel.name, "local_bytes": local_bytes, "gpu_ns": kernel.gpu_ns},
                ),
            )


def _waste(summary: Summary) -> list[Finding]:
    found = [finding for kernel in summary.kernels for finding in kernel.findings]
    worst: dict[str, Finding] = {}
    # One with a line is likely in the user's own code.
    for finding in sorted(
        found, key=lambda one: (not one.evidence["file"], -one.evidence["excess_all_launches"])
    ):
        worst.setdefault(finding.kind, finding)
    return list(worst.values())


def findings_of(summary: Summary, store: Store, blame: Blame) -> list[Finding]:
    """Of each kind of slowness, only the worst case."""
    searches: list[Callable[[Summary], Weighed]] = [_pageable_copies, _local_memory]
    if summary.keeps_timing:  # counters make gaps of their own, and judge grids better
        searches = [
            lambda summary: _idle(summary, blame, store.recording.callers),
            _stragglers,
            _launch_bound,
            _small_grids,
            *searches,
        ]
    worst = [
        found
        for search in searches
        if (found := max(search(summary), key=lambda found: found[0], default=None))
    ]
    slow = [finding for _, finding in sorted(worst, key=lambda found: -found[0])]
    return [*failure_findings(summary.errors, store.devices), *slow][:MOST_FINDINGS] + _waste(summary)
