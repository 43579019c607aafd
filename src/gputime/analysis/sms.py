"""How evenly each kernel's work fell on the SMs."""

from collections.abc import Mapping

import duckdb
import numpy as np

from gputime.analysis.results import Summary
from gputime.capture.tables import table_from
from gputime.errors import GputimeError

_METRICS = {
    "activity_least": "sm_activity_least",
    "activity_mean": "sm_activity",
    "activity_most": "sm_activity_most",
    "instructions_least": "instructions_least",
    "instructions_mean": "instructions",
    "instructions_most": "instructions_most",
}


def spread_of(metrics: Mapping[str, float], sms: int | None) -> dict[str, float | None]:
    """The least, the mean and the most of an SM."""
    row = {column: metrics.get(name) for column, name in _METRICS.items()}
    total = row["instructions_mean"]
    return row | {"instructions_mean": total / sms if total is not None and sms else None}


def bounds_by_rank(least: float, mean: float, most: float, sms: int) -> list[tuple[float, float]]:
    """What the three figures leave possible for each SM, from the busiest to the idlest."""
    others, total = max(sms - 2, 0), mean * sms - most - least
    busier = np.arange(others)
    lows = np.clip((total - busier * most) / (others - busier), least, most)
    highs = np.clip((total - (others - 1 - busier) * least) / (busier + 1), least, most)
    return [(most, most), *zip(lows.tolist(), highs.tolist(), strict=True), (least, least)][:sms]


def sm_rows(database: duckdb.DuckDBPyConnection, summary: Summary) -> duckdb.DuckDBPyRelation:
    """Means a launch, of each kernel's main shape."""
    sm_counts = {device.key: device.sm_count for device in summary.devices}
    rows = []
    for kernel in summary.kernels:
        if shape := kernel.measured_shape:
            row = spread_of(shape.metrics, sms := sm_counts[shape.device])
            mean, most = row["activity_mean"], row["activity_most"]
            row["imbalance"] = most / mean if most and mean else None
            named = {"kernel": kernel.name, "sms": sms, "measured_launches": shape.measured_launches}
            rows.append({name: [value] for name, value in (named | row).items()})
    if not rows:
        raise GputimeError(
            "This capture has nothing by SM. Record with --counters, beside --instructions if you like: "
            "CUPTI's instruction counts cannot tell SMs apart."
        )
    types = {"kernel": "VARCHAR", "sms": "INTEGER", "measured_launches": "BIGINT"}
    return table_from(database, "sms", types | dict.fromkeys([*_METRICS, "imbalance"], "DOUBLE"), rows)
