"""What a block asks of an SM or a compute unit, and the occupancy that follows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Demand:
    """What one block takes. `shared_config_bytes` is the SM's shared memory during the launch, or zero."""

    threads: int
    registers: int
    shared_bytes: int
    shared_config_bytes: int = 0
    scalar_registers: int = 0


@dataclass(frozen=True)
class Occupancy:
    fraction: float
    blocks: int
    limiters: tuple[str, ...]  # all that allow no more blocks; none at full occupancy
