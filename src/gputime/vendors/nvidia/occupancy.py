"""Theoretical occupancy, from NVIDIA's own calculator, and the smallest change that raises it."""

import ctypes
import functools
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace

from gputime import units
from gputime.native import native_file
from gputime.vendors.demand import Demand, Occupancy

# In the order that collector/bridge/occupancy.cpp reads them.
_LIMITS = [
    "compute_major",
    "compute_minor",
    "sm_count",
    "warp_threads",
    "block_threads",
    "sm_threads",
    "block_registers",
    "sm_registers",
    "block_shared_bytes",
    "optin_shared_bytes",
    "reserved_shared_bytes",
    "sm_shared_bytes",
]
BLOCK_SIZE, REGISTERS, SHARED, BLOCK_LIMIT = "block size", "registers", "shared memory", "block limit"
_FEWEST_REGISTERS = 24  # the compiler accepts no lower cap


@functools.cache
def _calculator() -> ctypes.CDLL:
    return ctypes.CDLL(str(native_file("libgputime_occupancy.so")))


def occupancy(limits: Mapping[str, int], demand: Demand) -> Occupancy | None:
    """None for a device that the calculator does not know."""
    if not limits.get("compute_major") or not limits.get("warp_threads") or not limits.get("sm_threads"):
        return None
    device = (ctypes.c_int * len(_LIMITS))(*(limits.get(name, 0) for name in _LIMITS))
    answer = (ctypes.c_int * 5)()
    if _calculator().gputime_block_limits(
        device, demand.threads, demand.registers, demand.shared_bytes, answer
    ):
        return None
    by_warps, by_registers, by_shared, by_count, block_shared_bytes = answer
    # The driver sizes shared memory to fit the other limits, so its size counts only where it is tighter.
    if demand.shared_config_bytes > 0 and block_shared_bytes > 0:
        by_config = demand.shared_config_bytes // block_shared_bytes
        if 0 < by_config < min(by_warps, by_registers, by_count):
            by_shared = min(by_shared, by_config)
    room = {REGISTERS: by_registers, SHARED: by_shared, BLOCK_LIMIT: by_count, BLOCK_SIZE: by_warps}
    blocks = min(room.values())
    if blocks <= 0:
        return None
    warp = limits["warp_threads"]
    fraction = blocks * -(-demand.threads // warp) * warp / limits["sm_threads"]
    return Occupancy(fraction, blocks, tuple(name for name in room if room[name] == blocks and fraction < 1))


def advice(limits: Mapping[str, int], demand: Demand) -> str | None:
    present = occupancy(limits, demand)
    if present is None or not present.limiters:
        return None
    free = replace(demand, shared_config_bytes=0)

    def reached(changed: Demand) -> float:
        result = occupancy(limits, changed)
        return result.fraction if result else 0

    def most(low: int, high: int, change: Callable[[int], Demand]) -> int | None:
        """The largest value from low to high with which occupancy rises."""
        rising = bisect_left(
            range(low, high + 1), True, key=lambda value: reached(change(value)) <= present.fraction
        )
        return low + rising - 1 if rising else None

    def remedy() -> tuple[str, Demand] | None:
        if reached(free) > present.fraction:
            return "at full carve-out", free
        # Each search sets the other resource aside, as the two may hold occupancy down together.
        registers = most(
            _FEWEST_REGISTERS,
            max(demand.registers, _FEWEST_REGISTERS),
            lambda n: replace(free, registers=n, shared_bytes=0),
        )
        shared = most(0, demand.shared_bytes, lambda n: replace(free, shared_bytes=n, registers=0))
        if registers is not None and shared is not None:
            leaner = replace(free, registers=min(registers, demand.registers), shared_bytes=shared)
            cuts = {REGISTERS: f"{registers}", SHARED: f"{shared:,} bytes"}
            return "at " + " and ".join(cuts[name] for name in present.limiters if name in cuts), leaner
        sizes = range(limits["warp_threads"], limits["block_threads"] + 1, limits["warp_threads"])
        threads = max(sizes, key=lambda n: (reached(replace(free, threads=n)), -abs(n - demand.threads)))
        resized = replace(free, threads=threads)
        return (f"at {threads} threads", resized) if reached(resized) > present.fraction else None

    causes = {
        REGISTERS: f"{demand.registers} registers a thread",
        SHARED: f"{units.size(demand.shared_bytes)} shared",
    }
    named = [causes[name] for name in present.limiters if name in causes]
    blocks = units.count(present.blocks, "block")
    if named:
        cause = f"{' and '.join(named)}: {blocks} an SM"
    else:
        cause = f"An SM holds {blocks} of {units.count(demand.threads, 'thread')}"
    change = remedy()
    return (
        f"{cause}; {change[0]}, occupancy is {units.exact_percent(reached(change[1]))}."
        if change
        else f"{cause}."
    )
