"""Theoretical occupancy as LLVM works it out: the waves that a SIMD has room for."""

from collections.abc import Mapping
from dataclasses import replace

from gputime import units
from gputime.vendors.amd.chips import Chip, arch_of, chip_of
from gputime.vendors.demand import Demand, Occupancy

VGPRS, SGPRS, LDS, BLOCK_SIZE = "VGPRs", "SGPRs", "LDS", "block size"
# Before RDNA: the most scalar registers with which a SIMD holds this many waves.
_SGPR_STEPS = {80: 10, 88: 9, 100: 8}
_FEWEST_WAVES_BY_SGPRS = 7
_BARRIERS = 16


def waves_by_limit(chip: Chip, wave_size: int, demand: Demand, pairs_units: bool = True) -> dict[str, int]:
    """On RDNA a work-group has a pair of compute units, unless it was compiled with -mcumode."""
    narrowing, units_used = 64 // wave_size, 1 + (chip.is_rdna and pairs_units)
    step, simds = chip.vgpr_step * narrowing, 2 * units_used if chip.is_rdna else 4
    waves = max(-(-demand.threads // wave_size), 1)
    groups = (
        chip.most_waves * simds
        if waves == 1
        else min(chip.most_waves * simds // waves, _BARRIERS * units_used)
    )
    lds_bytes = chip.lds_bytes * units_used // (1 + chip.is_rdna)
    by_sgprs = next((most for count, most in _SGPR_STEPS.items() if demand.scalar_registers <= count), None)
    room = {
        VGPRS: chip.vgprs * narrowing // (-(-max(demand.registers, 1) // step) * step),
        SGPRS: chip.most_waves if chip.is_rdna else by_sgprs or _FEWEST_WAVES_BY_SGPRS,
        LDS: -(-(lds_bytes // max(demand.shared_bytes, 1)) * waves // simds),
        BLOCK_SIZE: -(-groups * waves // simds),
    }
    return {name: min(max(count, 1), chip.most_waves) for name, count in room.items()}


def occupancy(limits: Mapping[str, int], demand: Demand) -> Occupancy | None:
    """Its `blocks` are the waves of a SIMD. None for an unknown architecture."""
    if not (chip := chip_of(arch_of(limits))) or limits.get("warp_threads") not in (32, 64):
        return None
    room = waves_by_limit(chip, limits["warp_threads"], demand, not limits.get("single_unit"))
    waves = min(room.values())
    limiters = tuple(name for name, count in room.items() if count == waves < chip.most_waves)
    return Occupancy(waves / chip.most_waves, waves, limiters)


def advice(limits: Mapping[str, int], demand: Demand) -> str | None:
    present = occupancy(limits, demand)
    if present is None or not present.limiters:
        return None
    field, step, cause, unit = {
        VGPRS: ("registers", 1, f"{demand.registers} VGPRs", ""),
        SGPRS: ("scalar_registers", 1, f"{demand.scalar_registers} SGPRs", ""),
        LDS: ("shared_bytes", 512, f"{units.size(demand.shared_bytes)} of LDS", " bytes"),
        BLOCK_SIZE: ("threads", 1, f"Work-groups of {demand.threads}", ""),
    }[present.limiters[0]]
    words = f"{cause}: {units.count(present.blocks, 'wave')} a SIMD"
    for value in range((getattr(demand, field) - 1) // step * step, 0, -step):
        reached = occupancy(limits, replace(demand, **{field: value}))
        if reached and reached.blocks > present.blocks:
            return f"{words}; at {value:,}{unit}, occupancy is {units.exact_percent(reached.fraction)}."
    return f"{words}."
