"""Theoretical occupancy on any device."""

from collections.abc import Mapping
from dataclasses import replace

from gputime.vendors.amd import occupancy as amd
from gputime.vendors.demand import Demand, Occupancy
from gputime.vendors.nvidia import occupancy as nvidia


def occupancy(limits: Mapping[str, int], demand: Demand) -> Occupancy | None:
    return (amd.occupancy if "gfx" in limits else nvidia.occupancy)(limits, demand)


def advice(limits: Mapping[str, int], demand: Demand) -> str | None:
    """What holds occupancy down, and what would raise it. None if nothing does."""
    return (amd.advice if "gfx" in limits else nvidia.advice)(limits, demand)


def curves(limits: Mapping[str, int], demand: Demand) -> dict[str, list[tuple[int, float]]]:
    """Occupancy as each of the block's three demands varies alone, with all shared memory on offer."""
    most_registers = limits.get("thread_registers", 255)
    most_bytes = max(limits.get("optin_shared_bytes", 0), limits["block_shared_bytes"])
    tried = {
        "threads": range(limits["warp_threads"], limits["block_threads"] + 1, limits["warp_threads"]),
        "registers": [*range(8, most_registers, 8), most_registers],
        "shared_bytes": range(0, most_bytes + 1, 2048),
    }

    def share(**changed: int) -> float:
        found = occupancy(limits, replace(demand, shared_config_bytes=0, **changed))
        return found.fraction if found else 0

    return {
        name: [(value, share(**{name: value})) for value in sorted({*values, getattr(demand, name)})]
        for name, values in tried.items()
    }
