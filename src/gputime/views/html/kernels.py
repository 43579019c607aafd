"""The page's data on each kernel."""

import functools
from typing import Any

from gputime.analysis.durations import durations_of
from gputime.analysis.names import copy_name
from gputime.analysis.results import Kernel, Summary
from gputime.analysis.roofline import place_on_roofline
from gputime.analysis.sms import bounds_by_rank, spread_of
from gputime.capture.store import Store
from gputime.vendors.demand import Demand
from gputime.vendors.metrics import metric
from gputime.vendors.nvidia.tallies import in_words
from gputime.vendors.occupancy import curves
from gputime.views.html.document import packed
from gputime.views.terminal import printable

# The others have their rows of the table.
MOST_DETAILED = 1000


def _sm_maps(kernel: Kernel, store: Store) -> dict[str, Any]:
    shape = kernel.measured_shape
    if not shape or not (sms := store.devices[shape.device].limits.get("sm_count")):
        return {}
    spread, maps = spread_of(shape.metrics, sms), {}
    for name in ("activity", "instructions"):
        least, mean, most = (spread[f"{name}_{which}"] for which in ("least", "mean", "most"))
        if least is not None and mean is not None and most is not None:
            bounds = [[round(bound, 3) for bound in pair] for pair in bounds_by_rank(least, mean, most, sms)]
            maps[name] = {"least": least, "mean": mean, "most": most, "bounds": bounds}
    return maps


def _row(kernel: Kernel) -> dict[str, Any]:
    place = kernel.measured_shape and place_on_roofline(kernel.measured_shape.metrics)
    return vars(kernel) | {
        "name": printable(kernel.name),
        "full_name": printable(kernel.full_name),
        "shapes": None,
        "stalls": kernel.stalls and [(in_words(reason), count) for reason, count in kernel.stalls.items()],
        "roofline": place and place._asdict(),
    }


def kernel_data(summary: Summary, store: Store) -> str:
    @functools.cache
    def curves_for(device: str, demand: Demand) -> dict[str, Any]:
        found = curves(store.devices[device].limits, demand)
        return {name: {"now": getattr(demand, name), "points": points} for name, points in found.items()}

    rows, detailed = list(map(_row, summary.kernels)), summary.kernels[:MOST_DETAILED]
    for row, kernel, durations in zip(rows, detailed, durations_of(store, detailed), strict=False):
        main = kernel.shapes[0]
        row |= {"shapes": kernel.shapes, "durations": durations, "sms": _sm_maps(kernel, store)}
        if main.occupancy is not None and main.block:
            row["curves"] = curves_for(main.device, main.demand())
    names = {name for kernel in summary.kernels for name in kernel.metrics}
    return packed(
        "kernels",
        {
            "kernels": rows,
            "copies": [vars(copy) | {"name": copy_name(copy.direction)} for copy in summary.copies],
            "metrics": {name: metric(name)[1:] for name in sorted(names)},
            "gpu_ns": summary.totals.gpu_ns,
            "keeps_timing": summary.keeps_timing,
            "provenance": summary.provenance,
            "most_detailed": MOST_DETAILED,
        },
    )
