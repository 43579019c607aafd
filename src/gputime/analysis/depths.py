"""Adds each depth's results to the summary, and says why a kernel has none."""

import re
from collections.abc import Callable

from gputime import units
from gputime.analysis.measured import add_measurements
from gputime.analysis.results import Kernel, Summary
from gputime.capture.schema import COUNTERS, HOTSPOTS, INSTRUCTIONS
from gputime.capture.store import Store
from gputime.vendors.nvidia.refusals import GRAPH, LOST_SAMPLES
from gputime.vendors.symbols import matches

UNTIMED = "--instructions records no times and no copies, as it slows kernels down. A plain run has them."
NOT_BY_TIME = "The counts of instructions are not kept by time. To see them, leave out --from and --to."
_UNCHOSEN = "None of its launches was among those that --skip and --range choose."
_BRIEF = "It ran too briefly to be sampled. Launch it more often, or lower GPUTIME_SAMPLE_CYCLES."
_UNSAMPLED = "CUPTI gave no samples for it, as happens while another program uses the GPU."
# A launch this many times longer than the period, even at 1 GHz, cannot slip between samples.
_SURE_NS_A_CYCLE = 4
_FROM_GRAPHS = """
    SELECT DISTINCT mangled_name FROM kernels
    SEMI JOIN (FROM calls WHERE kind = 'graph') USING (process, call)
"""
_OF_OPENCL = "SELECT DISTINCT mangled_name FROM shapes WHERE starts_with(process, 'opencl')"
_CHOSEN = "SELECT DISTINCT mangled_name FROM kernels SEMI JOIN measured USING (process, call)"
_MEASURED: dict[str, Callable[[Kernel], object]] = {
    COUNTERS: lambda kernel: kernel.metrics,
    INSTRUCTIONS: lambda kernel: kernel.instructions,
    HOTSPOTS: lambda kernel: kernel.samples,
}


def _explain(summary: Summary, run: Store) -> None:
    recording, depth = run.recording, run.recording.depth
    reasons = {symbol: reason for process in run.processes for symbol, reason in process.unmeasured.items()}
    left = [kernel for kernel in summary.kernels if not _MEASURED[depth](kernel) and not kernel.unmeasured]
    if (general := reasons.get("")) and not left and general != LOST_SAMPLES:
        summary.warnings.append(general)
    if not left:
        return

    def named(query: str) -> set[str]:
        return {symbol for (symbol,) in run.rows(query)}

    from_graphs, of_opencl, chosen = named(_FROM_GRAPHS), named(_OF_OPENCL), named(_CHOSEN)

    def reason_for(kernel: Kernel) -> str:
        symbol = kernel.mangled_name
        if recording.imported:
            return "The files have no counters for it."
        if depth != COUNTERS and symbol in of_opencl:
            return f"--{depth} is for CUDA kernels. For OpenCL there is --counters."
        if recording.kernel and not matches(re.compile(recording.kernel), symbol):
            return "--kernel does not match it."
        if reason := reasons.get(symbol, general):
            return reason
        if not summary.complete:
            return "The recording ended before its counts were read."
        if depth == HOTSPOTS and (symbol in chosen or not recording.chooses_launches):
            return (
                _BRIEF
                if (kernel.median_ns or 0) < _SURE_NS_A_CYCLE * (recording.sample_cycles or 0)
                else _UNSAMPLED
            )
        return GRAPH if symbol in from_graphs and recording.start_boottime_ns is None else _UNCHOSEN

    for kernel in left:
        kernel.unmeasured = reason_for(kernel) + (f" (--{depth})" if recording.depths else "")


def _add_code(summary: Summary, store: Store) -> None:
    from gputime.analysis.executed import add_instructions
    from gputime.analysis.hotspots import add_hotspots
    from gputime.analysis.tallied import listings_of

    listings = listings_of(store)
    if INSTRUCTIONS in store.runs:
        add_instructions(summary, store.runs[INSTRUCTIONS], listings)
    if HOTSPOTS in store.runs:
        add_hotspots(summary, store.runs[HOTSPOTS], listings)
    if lost := sum(listing.function is None for listing in listings):
        summary.warnings.append(
            f"The code of {units.count(lost, 'function')} could not be saved, so the counts have no SASS "
            "and no lines. Check the free space."
        )
    if not store.recording.timed and summary.kernels:
        summary.warnings.append(UNTIMED)
        order = {listing.kernel: -position for position, listing in enumerate(reversed(listings), 1)}
        summary.kernels.sort(key=lambda kernel: order.get(kernel.mangled_name, 0))


def add_depths(summary: Summary, store: Store) -> None:
    if COUNTERS in store.runs:
        add_measurements(summary, store.runs[COUNTERS])
    if store.has_code and store.stretch:
        summary.warnings.append(NOT_BY_TIME)
    elif store.has_code:
        _add_code(summary, store)
    for depth, run in reversed(store.runs.items()):
        if depth in _MEASURED and not store.stretch:
            _explain(summary, run)
