"""What an SM of each architecture holds, for occupancy where there is no GPU to ask."""

import functools

from gputime.vendors.demand import Demand
from gputime.vendors.nvidia.occupancy import occupancy

BLOCK_SIZES = (32, 64, 128, 256, 512, 1024)
# Threads, and KiB of shared memory, from the CUDA C++ Programming Guide.
_SMS = {
    70: (2048, 96),
    75: (1024, 64),
    80: (2048, 164),
    87: (1536, 164),
    110: (1536, 228),
    **dict.fromkeys((86, 89, 120, 121), (1536, 100)),
    **dict.fromkeys((90, 100, 103), (2048, 228)),
}


@functools.cache
def occupancy_by_block(
    sm: int, registers: int, shared_bytes: int, most_threads: int | None
) -> dict[int, float] | None:
    """Zero where a block of the size cannot be launched. None for an unknown architecture."""
    if sm not in _SMS:
        return None
    threads, shared_kib = _SMS[sm]
    reserved_bytes = 1024 * (sm >= 80)
    limits = {
        "compute_major": sm // 10,
        "compute_minor": sm % 10,
        "sm_count": 1,
        "warp_threads": 32,
        "block_threads": min(most_threads or 1024, 1024),
        "sm_threads": threads,
        "block_registers": 1 << 16,
        "sm_registers": 1 << 16,
        "block_shared_bytes": 48 << 10,
        "optin_shared_bytes": (shared_kib << 10) - reserved_bytes,
        "reserved_shared_bytes": reserved_bytes,
        "sm_shared_bytes": shared_kib << 10,
    }
    sizes = sorted({*BLOCK_SIZES, limits["block_threads"]})
    found = {
        size: occupancy(limits, Demand(size, min(registers, 256), min(shared_bytes, 1 << 20)))
        for size in sizes
    }
    return {size: result.fraction if result else 0.0 for size, result in found.items()}
