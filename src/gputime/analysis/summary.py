"""The whole of a capture in one result."""

import dataclasses
from collections.abc import Container

from gputime.analysis import results
from gputime.analysis.activity import SHORT_GAP_NS, WAITS, Timing, Work, overlap_of, timing_of
from gputime.analysis.cycles import add_cycles, elapsed_cycles, sampling_warnings
from gputime.analysis.depths import add_depths
from gputime.analysis.findings import findings_of
from gputime.analysis.gaps import dropped_records, gaps_of
from gputime.analysis.idle import Cause, causes_of
from gputime.analysis.kernels import kernels_of
from gputime.analysis.measured import add_measurements
from gputime.analysis.memory import memory_of
from gputime.analysis.ranges import narrow_to_range, ranges_of
from gputime.analysis.ranks import ranks_of, remarks_on_ranks
from gputime.analysis.sampled import CounterSamples
from gputime.analysis.span import Span
from gputime.capture.schema import COUNTERS, CpuCycles, Error
from gputime.capture.store import Store
from gputime.vendors.amd.chips import arch_of

_COPIES = """
    SELECT direction, count(*), sum(bytes), sum(gpu_ns) AS total_ns, sum(cpu_ns),
           sum(bytes) * 1e9 / nullif(sum(gpu_ns), 0),
           count(*) FILTER (host_memory = 'pageable'),
           coalesce(sum(bytes) FILTER (host_memory = 'pageable'), 0 * sum(bytes)),
           coalesce(sum(gpu_ns) FILTER (host_memory = 'pageable'), 0),
           coalesce(sum(bytes) FILTER (host_memory = 'pinned'), 0 * sum(bytes))
    FROM copies GROUP BY direction ORDER BY total_ns DESC
"""
_WAITS = f"""
    CREATE OR REPLACE TEMP TABLE waited AS
    SELECT process, name, count(*) AS calls, sum(cpu_ns) AS cpu_ns FROM {WAITS} GROUP BY ALL;
    SELECT name, sum(calls), sum(cpu_ns) AS total_ns FROM waited GROUP BY name ORDER BY total_ns DESC, name
"""
_SAMPLES = """
    SELECT device, count(*), avg(utilisation), max(memory_bytes), max(sm_clock_mhz),
           max(memory_clock_mhz), avg(power_w), max(power_w)
    FROM samples WHERE time_ns BETWEEN $first_ns AND $last_ns GROUP BY device
"""
_NO_DYNAMIC_LDS = (
    "rocprofv3's CSV has no dynamic LDS, so a kernel that uses it has less occupancy than shown."
)
_NEVER_ON = (
    "The recording never began: the program ended before --delay had passed, or did not call "
    "cudaProfilerStart."
)


def _copies(store: Store) -> list[results.Copies]:
    return [results.Copies(*row) for row in store.rows(_COPIES)]


def errors_of(store: Store) -> list[Error]:
    """Those of all processes, merged, in order of time."""
    merged: dict[tuple[str, int, str | None], Error] = {}
    for error in sorted(
        (error for process in store.processes for error in process.errors), key=lambda error: error.first_ns
    ):
        # One bad launch may be seen now in the driver's call and now in the runtime's.
        key = (error.kind if error.kind == "launch" else error.call, error.code, error.kernel)
        merged.setdefault(key, dataclasses.replace(error, calls=0)).calls += error.calls
    return list(merged.values())


def _provenance(store: Store) -> dict[str, str]:
    measured = [
        "cpu_ns",
        "gpu_busy_ns",
        "peak_device_bytes",
        "wait_ns",
        "gpu_ns",
        "registers",
        "shared_bytes",
        "local_bytes",
    ]
    return {
        "wall_ns": "estimated" if store.recording.wall_ns is None else "measured",
        **dict.fromkeys(measured, "measured"),
        "kernels.cpu_ns": "derived"
        if any(process.shares_calls for process in store.processes)
        else "measured",
        "occupancy": "estimated" if store.lacks("dynamic shared") else "derived",
        "overlap": "derived",
        "samples": "sampled",
    }


def _devices(
    store: Store,
    works: dict[str, Work],
    peaks: dict[str | None, int],
    kernels: list[results.Kernel],
    span: Span,
) -> list[results.Device]:
    """Also gives each kernel its samples, from the device on which it has the most."""
    readings = {
        device: results.Samples(*fields)
        for device, *fields in store.rows(_SAMPLES, first_ns=span.first_ns, last_ns=span.last_ns)
    }
    by_symbol = {kernel.mangled_name: kernel for kernel in kernels}
    devices = []
    for key, device in store.devices.items():
        known = results.Device(
            key=key,
            name=device.name,
            uuid=device.uuid,
            host=store.hosts[key],
            kind=device.kind,
            arch=arch_of(device.limits),
            sm_count=device.limits.get("sm_count"),
            memory_bytes=device.memory_bytes or None,
            peak_bytes=None if store.lacks("allocations") else peaks.get(key, 0),
            samples=readings.get(key),
            busy_ns=None,
        )
        if key not in works:
            devices.append(known)
            continue
        samples = CounterSamples(store, key, works[key], span) if store.has("counter_samples") else None
        counters = samples.of_device() if samples else None
        for symbol, sampled in (samples.of_kernels() if samples and counters else {}).items():
            kernel = by_symbol[symbol]
            kernel.sampled = max(sampled, kernel.sampled or sampled, key=lambda found: found.sampled_ns)
        cycles, mhz = elapsed_cycles(store, key, works[key], counters)
        fields = vars(known) | vars(works[key].activity(span))
        devices.append(
            results.TimedDevice(**fields, elapsed_cycles=cycles, sm_clock_mhz=mhz, counters=counters)
        )
    return devices


def _cpu_use(store: Store, span: Span) -> tuple[int | None, CpuCycles | None]:
    """Of a part of the run, it is that of the processes that used a GPU."""
    whole = store.recording.cpu_cycles
    if span.is_whole:
        return store.recording.cpu_ns, whole
    if store.stretch:
        return None, None
    by_process = {process.pid: process.windows_cpu_ns for process in store.processes}
    cpu_ns = None if None in by_process.values() else sum(filter(None, by_process.values()))
    return cpu_ns, CpuCycles.estimate(cpu_ns, whole.clock_mhz if whole else None)


def blame(store: Store, timing: Timing, device: str) -> tuple[Cause, int]:
    return causes_of(store, device, timing.works[device], timing.span, SHORT_GAP_NS)[0]


def summarise(store: Store, timing: Timing | None = None) -> results.Summary:
    timing = timing or timing_of(store)
    summary = figures_of(store, timing)
    summary.warnings = list(dict.fromkeys(summary.warnings + remarks_on_ranks(store)))
    summary.findings = findings_of(summary, store, lambda device: blame(store, timing, device))
    return summary


def figures_of(store: Store, timing: Timing, is_whole: bool = True) -> results.Summary:
    """All but the findings. One host of several also lacks what does not add up: quantiles and overlap."""
    recording, rows = store.recording, store.rows
    works, span, wall_ns = timing
    kernels = kernels_of(store, is_whole)
    copies = _copies(store)
    waits = [results.Wait(*row) for row in rows(_WAITS)]
    memory, peaks = memory_of(store)
    cpu_ns, cpu_cycles = _cpu_use(store, span)
    devices = _devices(store, works, peaks, kernels, span)

    gpu_ns = sum(kernel.gpu_ns or 0 for kernel in kernels) + sum(copy.gpu_ns for copy in copies)
    gaps = gaps_of(store)
    unknown = bool(gaps) and not devices
    timed = recording.timed and not unknown
    no_gpu = [recording.cuda_missing] if recording.cuda_missing and not gaps and not devices else []
    summary = results.Summary(
        schema=results.SCHEMA,
        program=recording.program,
        exit_code=recording.exit_code,
        signal=recording.signal,
        complete=not gaps,
        dropped=dropped_records(store),
        warnings=gaps
        + recording.warnings
        + store.remarks
        + [_NEVER_ON] * (span.total_ns == 0 and not store.stretch)
        + no_gpu,
        ran_on=recording.ran_on,
        imported=recording.imported,
        depth=recording.depth,
        depths=list(store.runs),
        totals=results.Totals(
            wall_ns=wall_ns,
            recorded_ns=None if span.is_whole else span.total_ns,
            stretch_ns=[min(edge, max(wall_ns, span.last_ns)) for edge in store.stretch]
            if store.stretch
            else None,
            cpu_ns=cpu_ns,
            gpu_busy_ns=sum(device.busy_ns or 0 for device in devices) if timed else None,
            peak_device_bytes=None if unknown or store.lacks("allocations") else sum(peaks.values()),
            gpu_ns=gpu_ns if recording.timed else None,
            launches=sum(kernel.calls for kernel in kernels),
            wait_ns=sum(wait.cpu_ns for wait in waits),
        ),
        overlap=overlap_of(store, list(works.values()), span)
        if is_whole and timed and not store.lacks("calls")
        else None,
        devices=devices,
        processes=[
            results.Process(member.recording.host, pid, rank)
            for member in store.members
            for pid, rank in sorted({process.pid: process.rank for process in member.processes}.items())
        ],
        provenance=_provenance(store),
        kernels=kernels,
        copies=copies,
        waits=waits,
        memory=memory,
        errors=errors_of(store),
        ranges=ranges_of(store, span) if store.has("scopes") else [],
        ranks=ranks_of(store),
    )
    if (
        store.lacks("dynamic shared")
        and any(kernel.occupancy for kernel in kernels)
        and summary.depth != COUNTERS
    ):
        summary.warnings.append(_NO_DYNAMIC_LDS)
    summary.warnings += sampling_warnings(summary.timed_devices, recording, span.is_whole)
    add_cycles(summary, cpu_cycles)
    add_depths(summary, store)
    return summary


def narrowed_summary(
    store: Store, symbols: Container[str] | None, in_range: str | None, timing: Timing | None = None
) -> results.Summary:
    """With these kernels, as launched in ranges of this name. Totals stay those of the whole run."""
    summary = summarise(store, timing)
    if in_range is not None:
        narrow_to_range(store, in_range)
        summary.kernels, summary.copies = kernels_of(store), _copies(store)
        if summary.depth == COUNTERS:
            add_measurements(summary, store)
            summary.warnings = list(dict.fromkeys(summary.warnings))
    if symbols is not None:
        summary.narrow_to(symbols)
    return summary
