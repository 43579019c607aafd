"""A process's place in a job, from the variables of its launcher."""

from collections.abc import Mapping
from typing import NamedTuple

# The rank and the size. A launcher that runs inside another, as torchrun does under srun, comes first.
_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


class Rank(NamedTuple):
    number: int
    size: int


def rank_in(environment: Mapping[str, str]) -> Rank | None:
    for names in _VARIABLES:
        number, size = (environment.get(name, "") for name in names)
        if size.isdecimal() and len(size) < 10:
            return Rank(int(number) if number.isdecimal() and len(number) < 10 else 0, int(size))
    return None
