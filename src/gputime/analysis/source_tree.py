"""A listing's instructions under their source lines, and inlined lines under the lines that call them."""

from dataclasses import dataclass, field

import numpy as np

from gputime import units
from gputime.analysis.listings import Counts, Listing
from gputime.analysis.waste import LANES
from gputime.errors import GputimeError
from gputime.vendors.nvidia.code.lines import Frame

_DIFFERENCES = {
    "idle_lanes": ("lanes", "thread"),
    "excess_sectors": ("global_sectors", "global_sectors_ideal"),
    "excess_wavefronts": ("shared_wavefronts", "shared_wavefronts_ideal"),
}


@dataclass
class Line:
    frame: Frame | None
    own: list[int] = field(default_factory=list)  # positions in the listing
    all: list[int] = field(default_factory=list)  # with those of the lines inlined here
    inlined: dict[Frame, "Line"] = field(default_factory=dict)


def tree_of(listing: Listing, by: str) -> Line:
    """By "line" or by "ptx"; by "instruction" it is flat. The root has what no line claims."""
    root = Line(None)
    for position in range(len(listing) - listing.padding):
        line = root
        for frame in () if by == "instruction" else reversed(listing.frames(position, by == "ptx")):
            line.all.append(position)
            line = line.inlined.get(frame) or line.inlined.setdefault(frame, Line(frame))
        line.own.append(position)
        line.all.append(position)
    return root


def measures_of(listing: Listing) -> dict[str, Counts]:
    counts = dict(listing.counts)
    known = counts | ({"lanes": LANES * counts["warp"]} if "warp" in counts else {})
    for name, (taken, needed) in _DIFFERENCES.items():
        if taken in known and needed in known:
            counts[name] = np.maximum(known[taken] - known[needed], 0)
    return counts


def heat_named(listings: list[Listing], asked: str | None) -> str:
    known = sorted({name for listing in listings for name in measures_of(listing)})
    if asked is None:
        return "samples" if "samples" in known else "warp"
    name = asked.strip().lower()
    name = {"time": "time_ns", "instructions": "warp"}.get(name, name)
    if name not in known:
        raise GputimeError(
            f"--heat is '{asked}', and this capture has no such measure. It has "
            f"{units.some(known, len(known))}."
        )
    return name
