"""Adds what `--counters` measured to the kernel table."""

from collections import defaultdict

from gputime import units
from gputime.analysis.names import short_name
from gputime.analysis.results import Kernel, Summary
from gputime.analysis.verdicts import verdict_of
from gputime.capture.schema import COUNTERS, Process
from gputime.capture.store import Store
from gputime.vendors.nvidia.metrics import DEFAULT

# The rows with no device are those of the whole kernel.
_MEANS = """
    SELECT mangled_name, device, [threads_x, threads_y, threads_z] AS threads,
           [block_x, block_y, block_z] AS block, static_shared_bytes + dynamic_shared_bytes AS shared_bytes,
           name, avg(value), count(*)
    FROM metrics JOIN shapes USING (process, shape)
    GROUP BY mangled_name, name, ROLLUP ((device, threads, block, shared_bytes))
"""
RAN_ALONE = "Launches ran alone for their counters, so times are not the program's own."


def _add_means(store: Store, kernels: list[Kernel], order: list[str]) -> None:
    means: dict[object, dict[str, float]] = defaultdict(dict)
    launches: dict[object, int] = defaultdict(int)
    rows = sorted(store.rows(_MEANS), key=lambda row: order.index(row[5]) if row[5] in order else len(order))
    for symbol, device, threads, block, shared_bytes, name, mean, count in rows:
        shape = device and (device, *threads, *(() if None in block else block), shared_bytes)
        means[symbol, shape][name] = mean
        launches[symbol, shape] = max(launches[symbol, shape], count)
    for kernel in kernels:
        symbol = kernel.mangled_name
        kernel.metrics, kernel.measured_launches = means[symbol, None], launches[symbol, None]
        for shape in kernel.shapes:
            key = (symbol, (shape.device, *shape.threads, *(shape.block or ()), shape.shared_bytes))
            shape.metrics, shape.measured_launches = means[key], launches[key]


def _is_amds(process: Process) -> bool:
    return any("gfx" in device.limits for device in process.devices)


def _add_caveats(summary: Summary, store: Store, counted: set[str]) -> None:
    ours = [name for name in summary.metrics if any(name in one.own_formulas for one in store.processes)]
    summary.provenance |= {
        f"metrics.{name}": "estimated" for one in store.processes for name in one.own_formulas
    }
    if ours := [name for name in ours if name in counted]:
        summary.warnings.append(
            f"AMD has no formula on this GPU for {', '.join(ours)}: gputime uses its own."
        )
    summary.warnings += [remark for remark in store.remarks if remark not in summary.warnings]
    names = (
        dict(store.rows("SELECT DISTINCT mangled_name, full_name FROM shapes"))
        if store.recording.imported
        else {}
    )
    if untraced := names.keys() - {kernel.mangled_name for kernel in summary.kernels}:
        listed = units.some(sorted(short_name(names[symbol]) for symbol in untraced))
        summary.warnings.append(
            f"The trace lacks {listed}. To see their counters, report on that file alone."
        )


def add_measurements(summary: Summary, store: Store) -> None:
    asked, kernels = store.recording.metrics, summary.kernels
    summary.metrics, summary.passes = asked, max((process.passes for process in store.processes), default=0)
    _add_means(store, kernels, [*DEFAULT, *asked])
    sm_counts = {device.key: device.sm_count for device in summary.devices}
    for kernel in kernels:
        if shape := kernel.measured_shape:
            kernel.verdict = verdict_of(shape, sm_counts[shape.device], kernel.shape_count > 1)

    counted = {name for kernel in kernels for name in kernel.metrics}
    if counted:
        apis = {process.api for process in store.processes if process.passes and not _is_amds(process)}
        summary.provenance["metrics"] = "sampled" if "opencl" in apis else "measured"
    if counted and summary.depth == COUNTERS:
        summary.warnings.append(RAN_ALONE)
        summary.provenance |= dict.fromkeys(("gpu_ns", "gpu_busy_ns", "overlap"), "estimated")
    _add_caveats(summary, store, counted)
    implausible = sorted({name for process in store.processes for name in process.implausible})
    if implausible:
        summary.warnings.append(
            f"Values of {', '.join(implausible)} above their maximum were left out: counts from different "
            "passes or samples did not agree. Ask for fewer metrics."
        )
    if counted and (absent := [name for name in asked if name not in counted and name not in implausible]):
        cause = " OpenCL gives only sums and means that fit one pass." if "opencl" in apis else ""
        summary.warnings.append(
            f"No value for {', '.join(absent)}: this GPU cannot count it, or it would divide by zero.{cause}"
        )
