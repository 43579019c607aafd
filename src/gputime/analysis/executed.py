"""Adds what `--instructions` counted to the kernel table."""

from collections.abc import Sequence

import numpy as np

from gputime import units
from gputime.analysis.listings import ALL, Counts, Listing
from gputime.analysis.results import Summary
from gputime.analysis.tallied import launches_counted
from gputime.analysis.waste import waste_in
from gputime.capture.store import Store
from gputime.vendors.nvidia.tallies import COUNTS

_TRANSACTIONS = {"global": "global_sectors", "local": "local_sectors", "shared": "shared_wavefronts"}
_HISTOGRAMS = {
    "active_lanes": "thread",
    "lanes_pred_on": "thread_pred_on",
    **{f"{name}_per_request": name for name in _TRANSACTIONS.values()},
}


def _joined(listings: Sequence[Listing]) -> dict[str, Counts]:
    names = set.intersection(*(set(listing.counts) for listing in listings))
    return {name: np.concatenate([listing.counts[name] for listing in listings]) for name in names}


def _totals(counts: dict[str, Counts]) -> dict[str, int | None]:
    names = [*COUNTS.values(), "branches", "warp" + ALL, "thread" + ALL]
    totals = {name: int(counts[name].sum()) if name in counts else None for name in names}
    for space, name in _TRANSACTIONS.items():
        totals[f"{space}_instructions"] = (
            int(counts["warp"][counts[name] > 0].sum()) if name in counts else None
        )
    return totals


def _histogram(counts: Counts, warp: Counts, of_requests: bool) -> dict[int, int]:
    """Warp instructions by their instruction's mean, rounded."""
    used = (counts if of_requests else warp) > 0
    means = np.rint(counts[used] / np.maximum(warp[used], 1)).astype(np.int64)
    return {int(mean): int(warp[used][means == mean].sum()) for mean in np.unique(means)}


def add_instructions(summary: Summary, store: Store, listings: Sequence[Listing]) -> None:
    launches = launches_counted(store)
    by_kernel: dict[str, list[Listing]] = {}
    for listing in listings:
        if "warp" in listing.counts:
            by_kernel.setdefault(listing.kernel, []).append(listing)
    for kernel in summary.kernels:
        if own := by_kernel.get(kernel.mangled_name):
            counts, (calls, counted) = _joined(own), launches[kernel.mangled_name]
            kernel.instructions = {"launches": counted, "calls": calls, **_totals(counts)}
            kernel.measured_launches = kernel.measured_launches or counted
            kernel.histograms = {
                title: _histogram(counts[name], counts["warp"], name in _TRANSACTIONS.values())
                for title, name in _HISTOGRAMS.items()
                if name in counts
            }
            kernel.findings = [found for listing in own for found in waste_in(listing, kernel.name)]

    graphs = store.rows("SELECT count(*) FROM calls WHERE kind = 'graph' AND result = 0")[0][0]
    if graphs:
        summary.warnings.append(
            f"--instructions sees no kernel of {units.count(graphs, 'graph launch', 'graph launches')}. Run "
            "the program without graphs."
        )
    if not by_kernel:
        return
    summary.provenance |= {"instructions": "measured", "histograms": "derived"}
    how = "measured" if all(calls == counted for calls, counted in launches.values()) else "estimated"
    summary.provenance |= dict.fromkeys(("warp" + ALL, "thread" + ALL), how)
    if (
        not graphs
        and by_kernel.keys() == launches.keys()
        and not any(process.api == "opencl" for process in store.processes)
    ):
        summary.totals.warp_instructions = sum(listing.total("warp" + ALL) for listing in listings)
        summary.totals.thread_instructions = (
            sum(listing.total("thread" + ALL) for listing in listings) or None
        )
        summary.provenance |= dict.fromkeys(("warp_instructions", "thread_instructions"), how)
