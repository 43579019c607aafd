"""Adds what `--hotspots` sampled: each kernel's stalls, and the lines that take most time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from gputime import units
from gputime.analysis.listings import Listing
from gputime.analysis.results import Hotspot, Summary
from gputime.capture.store import Store
from gputime.vendors.nvidia.code.sass import INSTRUCTION_BYTES
from gputime.vendors.nvidia.tallies import STALL

MOST_HOTSPOTS = 50
# Tracing alone puts up to a tenth there.
_NOTABLE_ELSEWHERE = 0.2
_ELSEWHERE = "SELECT sum(value) FILTER (function IS NULL) / sum(value) FROM tallies"


def stalls_at(listing: Listing, positions: Sequence[int] | slice) -> dict[str, int]:
    """Samples by reason, the commonest first."""
    stalls = {
        name: int(counts[positions].sum())
        for name, counts in listing.counts.items()
        if name.startswith(STALL)
    }
    return {name.removeprefix(STALL): count for name, count in (+Counter(stalls)).most_common()}


def _places(listing: Listing) -> Iterator[tuple[int, Listing, list[int]]]:
    """The time and the instructions of each line; without lines, of each instruction."""
    by_line = defaultdict(list)
    for position in np.flatnonzero(listing.counts["samples"]).tolist():
        by_line[listing.own_frame(position) or position].append(position)
    times = listing.counts["time_ns"].tolist()
    return ((sum(times[at] for at in positions), listing, positions) for positions in by_line.values())


def add_hotspots(summary: Summary, store: Store, listings: Sequence[Listing]) -> None:
    kernels = {kernel.mangled_name: kernel for kernel in summary.kernels}
    sampled = [listing for listing in listings if "time_ns" in listing.counts]
    for listing in sampled:
        kernel = kernels[listing.kernel]
        kernel.samples = (kernel.samples or 0) + listing.total("samples")
        kernel.stalls = dict(
            (Counter(kernel.stalls) + Counter(stalls_at(listing, slice(None)))).most_common()
        )
    places = sorted((place for listing in sampled for place in _places(listing)), key=lambda place: -place[0])
    for gpu_ns, listing, positions in places[:MOST_HOTSPOTS]:
        frame, samples = listing.own_frame(positions[0]), listing.counts["samples"][positions]
        summary.hotspots.append(
            Hotspot(
                kernel=kernels[listing.kernel].name,
                mangled_name=listing.kernel,
                file=frame.file if frame else None,
                line=frame.line if frame else None,
                source=listing.source(frame) if frame else None,
                address=positions[samples.argmax()] * INSTRUCTION_BYTES,
                samples=int(samples.sum()),
                gpu_ns=gpu_ns,
                stalls=stalls_at(listing, positions),
            )
        )
    if sampled:
        summary.provenance |= {
            "kernels.samples": "sampled",
            "stalls": "sampled",
            "hotspots.gpu_ns": "estimated",
        }
    if not store.recording.kernel and (share := store.rows(_ELSEWHERE)[0][0] or 0) >= _NOTABLE_ELSEWHERE:
        summary.warnings.append(
            f"{units.percent(share)} of the samples have no place, and their time is shared out among the "
            "others. They fall in functions that were compiled apart (-rdc), or in the tracing of very short "
            "warps."
        )
