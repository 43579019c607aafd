"""How evenly each kernel's work fell on the SMs."""

import duckdb

from gputime.analysis.results import Summary
from gputime.analysis.tables import table_from
from gputime.errors import GputimeError

_METRICS = {
    "activity_least": "sm_activity_least",
    "activity_mean": "sm_activity",
    "activity_most": "sm_activity_most",
    "instructions_least": "instructions_least",
    "instructions_mean": "instructions",
    "instructions_most": "instructions_most",
}


def sm_rows(database: duckdb.DuckDBPyConnection, summary: Summary) -> duckdb.DuckDBPyRelation:
    """Means a launch, of each kernel's main shape."""
    sm_counts = {device.key: device.sm_count for device in summary.devices}
    rows = []
    for kernel in summary.kernels:
        if shape := next((shape for shape in kernel.shapes if shape.metrics), None):
            row = {column: shape.metrics.get(name) for column, name in _METRICS.items()}
            sms, total = sm_counts[shape.device], row["instructions_mean"]
            mean, most = row["activity_mean"], row["activity_most"]
            row["instructions_mean"] = total / sms if total is not None and sms else None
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
