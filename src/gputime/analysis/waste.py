"""Finds the lines at which a kernel wastes memory traffic or lanes."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from gputime import units
from gputime.analysis.listings import ALL, Counts, Listing
from gputime.analysis.names import place_of
from gputime.analysis.results import Finding
from gputime.vendors.nvidia.code.sass import INSTRUCTION_BYTES

LANES = 32
# An instruction must take this many times what it needs, and a line waste this share of all that is taken.
_RATIO = 1.5
_NOTABLE_SHARE = 0.1


def _times(ratio: float) -> str:
    return f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:.2g}"


def _uncoalesced(ratio: float, _: bool) -> str:
    return (
        f"touches {_times(ratio)} times the sectors it needs. Have neighbouring threads use neighbouring "
        "addresses."
    )


def _conflict(ratio: float, _: bool) -> str:
    return f"has a {_times(ratio)}-way bank conflict. Pad the shared array, or change how it is indexed."


def _idle(ratio: float, loops: bool) -> str:
    share = "half" if abs(1 / ratio - 0.5) < 0.03 else f"{units.percent(1 - 1 / ratio)} of"
    return f"leaves {share} the lanes idle{' in this loop' * loops}. Give a warp's 32 threads the same path."


def _search(
    listing: Listing,
    kernel: str,
    kind: str,
    taken: Counts,
    needed: Counts,
    words: Callable[[float, bool], str],
) -> Iterator[Finding]:
    by_line = defaultdict(list)
    for position in np.flatnonzero((needed > 0) & (taken >= _RATIO * needed)).tolist():
        frame = listing.own_frame(position)
        by_line[frame[:2] if frame else (None, None)].append(position)
    warp = listing.counts["warp"]
    for (file, line), positions in by_line.items():
        actual, ideal = int(taken[positions].sum()), int(needed[positions].sum())
        if actual - ideal >= _NOTABLE_SHARE * taken.sum():
            worst = positions[(taken - needed)[positions].argmax()]
            address = worst * INSTRUCTION_BYTES
            place = place_of(file, line, address)
            if not file and len(positions) > 1:
                place += f", with {len(positions) - 1:,} more,"
            excess = round((actual - ideal) * listing.total("warp" + ALL) / listing.total("warp"))
            evidence = {"kernel": kernel, "file": file, "line": line, "address": address}
            evidence |= {"actual": actual, "ideal": ideal, "excess" + ALL: excess}
            yield Finding(
                kind, f"{kernel}: {place} {words(actual / ideal, bool(warp[worst] > warp[0]))}", evidence
            )


def waste_in(listing: Listing, kernel: str) -> Iterator[Finding]:
    counts = {**listing.counts, "lanes": LANES * listing.counts["warp"]}
    for kind, taken, needed, words in (
        ("uncoalesced access", "global_sectors", "global_sectors_ideal", _uncoalesced),
        ("bank conflict", "shared_wavefronts", "shared_wavefronts_ideal", _conflict),
        ("idle lanes", "lanes", "thread", _idle),
    ):
        if taken in counts and needed in counts:
            yield from _search(listing, kernel, kind, counts[taken], counts[needed], words)
