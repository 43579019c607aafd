"""A kernel's place on the roofline, from the metrics of the set `roofline`."""

from collections.abc import Mapping
from typing import NamedTuple

from gputime.vendors.nvidia.metrics import OPERATIONS


class Place(NamedTuple):
    kind: str
    flops_per_byte: float
    flops_per_s: float
    peak_flops_per_s: float | None
    peak_bytes_per_s: float | None


def place_on_roofline(metrics: Mapping[str, float]) -> Place | None:
    """For the kind of arithmetic that is nearest its peak. None without arithmetic or DRAM traffic."""
    used = [
        (metrics.get(use, 0), metrics[count], kind)
        for kind, (count, use) in OPERATIONS.items()
        if metrics.get(count)
    ]
    moved_bytes = metrics.get("dram_read_bytes", 0) + metrics.get("dram_write_bytes", 0)
    if not (used and moved_bytes and (seconds := metrics.get("time_ns", 0) / 1e9)):
        return None
    (use, flops, kind), dram_use = max(used), metrics.get("dram_use")
    return Place(
        kind,
        flops / moved_bytes,
        flops / seconds,
        flops / seconds / use if use else None,
        moved_bytes / seconds / dram_use if dram_use else None,
    )
