"""The cycles of the whole run: sampled where the samples cover all of it, and estimated elsewhere."""

from collections.abc import Sequence

import numpy as np

from gputime import units
from gputime.analysis.activity import Work
from gputime.analysis.results import SampledDevice, Summary, TimedDevice
from gputime.capture.members import total
from gputime.capture.schema import CpuCycles, Recording
from gputime.capture.store import Store

_MOST_WARNINGS = 8
_CLOCKS = """
    SELECT time_ns, sm_clock_mhz FROM samples WHERE device = $device AND sm_clock_mhz > 0 ORDER BY time_ns
"""


def _estimated_mhz(store: Store, key: str, work: Work) -> float | None:
    """NVML's readings, each weighted by the kernel time just before it, or else the device's rated clock."""
    found = store.database.execute(_CLOCKS, {"device": key}).fetchnumpy()
    if len(found["time_ns"]) == 0:
        return store.devices[key].limits.get("clock_mhz")
    done_ns = work.kernels.before(np.asarray(found["time_ns"], np.int64))
    done_ns[-1] = work.kernels.total_ns
    return float(np.average(found["sm_clock_mhz"], weights=np.diff(done_ns, prepend=0)))


def elapsed_cycles(
    store: Store, key: str, work: Work, sampled: SampledDevice | None
) -> tuple[int | None, float | None]:
    """The cycles while a kernel ran, and their rate in MHz. A CPU's are among the program's CPU cycles."""
    if store.devices[key].kind == "cpu":
        return None, None
    if sampled and sampled.kernel_coverage == 1:
        return sampled.elapsed_cycles, sampled.sm_clock_mhz
    if work.kernels.total_ns == 0:
        return 0, None
    mhz = (sampled and sampled.sm_clock_mhz) or _estimated_mhz(store, key, work)
    return (round(work.kernels.total_ns * mhz / 1000), mhz) if mhz else (None, None)


def add_cycles(summary: Summary, cpu: CpuCycles | None) -> None:
    """Fills in the totals, and says how each is known. One that would miss any work stays null."""
    totals, known = summary.totals, summary.provenance
    if cpu:
        totals.cpu_cycles, totals.cpu_clock_mhz = cpu.count, cpu.clock_mhz
        totals.cpu_cycles_user_only = cpu.user_only
        known["cpu_cycles"] = "estimated" if cpu.estimated else "measured"

    gpus = [device for device in summary.timed_devices if device.busy_ns and device.kind != "cpu"]
    samples = [device.counters for device in gpus]
    totals.gpu_active_cycles = total(
        [s.active_cycles if s and s.kernel_coverage == 1 else None for s in samples]
    )
    totals.dram_read_bytes = total([s.dram_read_bytes if s and s.coverage == 1 else None for s in samples])
    totals.dram_write_bytes = total([s.dram_write_bytes if s and s.coverage == 1 else None for s in samples])
    totals.gpu_elapsed_cycles = elapsed = total([device.elapsed_cycles for device in gpus])
    if elapsed and totals.gpu_active_cycles is not None:
        totals.sm_activity = totals.gpu_active_cycles / elapsed
    for name in ("gpu_active_cycles", "sm_activity", "dram_read_bytes", "dram_write_bytes"):
        if getattr(totals, name) is not None:
            known[name] = "sampled"
    if elapsed is None:
        return
    known["gpu_elapsed_cycles"] = known.get("gpu_active_cycles", "estimated")
    if clocked := [
        (gpu.elapsed_cycles, gpu.sm_clock_mhz) for gpu in gpus if gpu.elapsed_cycles and gpu.sm_clock_mhz
    ]:
        totals.gpu_clock_mhz = sum(cycles for cycles, _ in clocked) / sum(
            cycles / mhz for cycles, mhz in clocked
        )
    if cpu:
        totals.cycles = cpu.count + elapsed
        known["cycles"] = (
            "estimated" if cpu.estimated or known["gpu_elapsed_cycles"] == "estimated" else "derived"
        )


def sampling_warnings(devices: Sequence[TimedDevice], recording: Recording, is_whole: bool) -> list[str]:
    warnings = []
    for number, device in enumerate(devices):
        if not device.busy_ns:
            continue
        which = "" if len(devices) == 1 else f" of GPU {number}"
        cause, sampled = recording.unsampled.get(device.key), device.counters
        if not cause and not is_whole and device.key in recording.sampled:
            cause = "Samples take 2 ms, and those that reach past the time shown are left out."
        if sampled and sampled.coverage < 1:
            warnings.append(
                f"The counters{which} cover {units.percent(sampled.coverage)} of its work. "
                + (cause or "The rest ran before they had started, or while they could not be read.")
            )
        elif not sampled and (cause or device.key in recording.sampled):
            late = (
                "The work ran before they had started. Name one GPU in CUDA_VISIBLE_DEVICES to start sooner."
            )
            warnings.append(f"No counters{which}, so GPU cycles are estimated. {cause or late}")
        if sampled and sampled.foreign_work:
            warnings.append(
                f"The counters{which} saw work that was not recorded, and may include some of it."
            )
    if len(warnings) > _MOST_WARNINGS:
        return [*warnings[:2], f"There are {len(warnings) - 2:,} more such notes on the counters of GPUs."]
    return warnings
