"""Makes the staged counts of one run into the table `metered`, and says what is wrong with them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime import units
from gputime.capture.schema import Device, Recording
from gputime.rocprof.staging import Staging
from gputime.vendors.amd import metrics, plan
from gputime.vendors.amd.chips import arch_of
from gputime.vendors.formulas import computed

_NEVER_ZERO = "'SQ_WAVES', 'SQ_WAVES_sum', 'Wavefronts', 'GRBM_GUI_ACTIVE', 'GRBM_COUNT'"
_ZEROS = f"""
    SELECT DISTINCT source, turn FROM (SELECT source, turn, name, max(abs(value)) AS most FROM counts
    GROUP BY ALL)
    SEMI JOIN passes USING (source)
    QUALIFY max(most) OVER (PARTITION BY source, turn) = 0 OR (most = 0 AND name IN ({_NEVER_ZERO}))
"""
_ALL_ZERO = (
    "The counters came back all zero, and are left out. On a Radeon of RDNA 3 or 4, "
    "first run: sudo amd-smi set "
    "--perf-level stable_std. Elsewhere, stop other profilers, and check that the kernel driver is ROCm's."
)
_MISSING = (
    "rocprofv3 gave no values for {}. Check the names with rocprofv3 --list-avail, and that you are in the "
    "group render."
)
_HALVED = (
    "On gfx950, AMD's formula for FETCH_SIZE takes reads of 128 bytes for 64, and can give half the truth. "
    "{} Count "
    "TCC_EA0_RDREQ_32B_sum, TCC_EA0_RDREQ_64B_sum and TCC_EA0_RDREQ_128B_sum, as gputime --counters does."
)
_CHOSEN = """
    CREATE OR REPLACE TEMP TABLE chosen AS
    SELECT launch, device, full_name, stop - start AS time_ns FROM launched JOIN shaped USING (shape)
    WINDOW same AS (PARTITION BY launched.source, mangled_name)
    QUALIFY row_number() OVER (same ORDER BY start) BETWEEN $first + 1 + ($drops_cold
           AND count(*) OVER same > 1)::INTEGER AND $end
"""
_COUNTED = """
    CREATE OR REPLACE TEMP TABLE counted AS
    SELECT launch, (pass << 20) + coalesce(counts.turn, 0) AS pass, counts.name, value
    FROM counts JOIN passed USING (source, dispatch) SEMI JOIN chosen USING (launch) WHERE isfinite(value)
"""
_LAUNCHES = (
    "SELECT launch, time_ns FROM chosen SEMI JOIN counted USING (launch) WHERE device = $device "
    "ORDER BY launch"
)
_INPUTS = """
    SELECT pass, name, list(launch), list(value) FROM counted SEMI JOIN (FROM chosen
    WHERE device = $device) USING (launch)
    WHERE name IN (SELECT unnest($names)) GROUP BY ALL ORDER BY pass
"""
_METERED = (
    "CREATE OR REPLACE TEMP TABLE metered AS SELECT launch, name, arg_min(value, pass) AS value "
    "FROM counted GROUP BY ALL"
)

Values = dict[str, NDArray[np.float64]]


@dataclass
class Verdict:
    failures: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    own_formulas: list[str] = field(default_factory=list)
    passes: int = 0


def _by_pass(staging: Staging, device: Device, launches: NDArray[Any], names: list[str]) -> list[Values]:
    """Last come all passes together, for a formula that no single one serves."""
    passes: dict[int, Values] = defaultdict(dict)
    for number, name, ids, values in staging.rows(_INPUTS, device=device.key, names=names):
        passes[number][name] = np.full(len(launches), np.nan)
        passes[number][name][np.searchsorted(launches, ids)] = values
    return [
        *passes.values(),
        {name: values for one in reversed(passes.values()) for name, values in one.items()},
    ]


def _derive(staging: Staging, device: Device, asked: list[str], verdict: Verdict) -> None:
    """Adds each metric whose counters are there, unless it was recorded itself."""
    arch, limits = arch_of(device.limits), device.limits
    launches, time_ns = staging.database.execute(_LAUNCHES, {"device": device.key}).fetchnumpy().values()
    names = [*metrics.NAMES, *(name for name in asked if name in metrics.ALIASES)]
    formulas = {name: found for name in names if (found := metrics.defined(name, arch))}
    inputs = [counter for metric, _ in formulas.values() for counter in metric.inputs]
    passes = _by_pass(staging, device, launches, [*inputs, *names, "GRBM_GUI_ACTIVE", "TCC_BUBBLE_sum"])
    recorded, derived = passes[-1], {"time_ns": np.asarray(time_ns, float)}
    constants = {"cus": limits.get("sm_count"), "wave_size": limits.get("warp_threads") or None}
    constants |= {name: limits.get(name) for name in ("engines", "xcds")}

    def value_of(formula: str) -> Any:
        found = (computed(formula, {**constants, **counters, **derived}.get) for counters in passes)
        return next((values for values in found if values is not None), None)

    with np.errstate(all="ignore"):
        for name, (metric, is_amds) in formulas.items():
            is_better = (name, arch) == ("FETCH_SIZE", "gfx950")
            if (name not in recorded or is_better) and (values := value_of(metric.formula)) is not None:
                derived[name] = values
                verdict.own_formulas += [name] * (not is_amds)
        if (
            arch == "gfx950"
            and "FETCH_SIZE" not in derived
            and recorded.keys() & {"FETCH_SIZE", "TCC_BUBBLE_sum"}
        ):
            shown = "FETCH_SIZE" in recorded
            verdict.remarks.append(
                _HALVED.format("Doubt the recorded figure." if shown else "So it is left out.")
            )
            passes = [
                {name: values for name, values in one.items() if name != "FETCH_SIZE"} for one in passes
            ]
        derived |= {
            name: values
            for name, formula in metrics.COMMON.items()
            if (values := value_of(formula)) is not None
        }
    for name, values in derived.items():
        staging.database.register("derived", {"launch": launches, "value": values})
        staging.rows(
            "INSERT INTO counted SELECT launch, -1, $name, value FROM derived WHERE isfinite(value)",
            name=name,
        )


def _missing(staging: Staging, recording: Recording, devices: list[Device]) -> list[str]:
    """The counters that were asked for, if any launch should have them."""
    pattern = re.compile(recording.kernel or "")
    if not any(pattern.search(name) for (name,) in staging.rows("SELECT DISTINCT full_name FROM chosen")):
        return []
    present = {name for (name,) in staging.rows("SELECT DISTINCT name FROM counts")}
    archs = {arch_of(device.limits) or "" for device in devices}
    needed = (
        one for name in recording.metrics for arch in archs for one in plan.counters_for(name, arch) or ()
    )
    return [name for name in dict.fromkeys(needed) if name not in present]


def make_metrics(staging: Staging, recording: Recording, devices: list[Device]) -> Verdict:
    first, end = recording.counted_span or (0, 1 << 62)
    staging.rows(_CHOSEN, first=min(first, 1 << 62), end=min(end, 1 << 62), drops_cold=recording.drops_cold)
    verdict = Verdict()
    if not recording.imported and (missing := _missing(staging, recording, devices)):
        verdict.failures.append(_MISSING.format(units.some(missing, 5)))
    if staging.rows(
        f"DELETE FROM counts USING ({_ZEROS}) AS zeros WHERE counts.source = zeros.source "
        "AND counts.turn IS NOT DISTINCT FROM zeros.turn"
    )[0][0]:
        verdict.failures.append(_ALL_ZERO)
    staging.rows(_COUNTED)
    verdict.passes = staging.rows("SELECT count(DISTINCT pass) FROM counted")[0][0]
    for device in devices:
        _derive(staging, device, recording.metrics, verdict)
    staging.rows(_METERED)
    return verdict
