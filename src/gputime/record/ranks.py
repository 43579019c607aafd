"""A process's place in a job, and the job's identity, from what its launcher was told or tells it."""

import hashlib
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class _Launcher(NamedTuple):
    rank: str
    size: str
    identity: tuple[str, ...]  # the same in all ranks, on all hosts


_ALLOCATION = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID")
_STEP = "SLURM_STEP_ID"
# One that runs inside another, as torchrun does under srun, comes first.
_LAUNCHERS = [
    _Launcher("RANK", "WORLD_SIZE", ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT")),
    _Launcher(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        ("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"),
    ),
    _Launcher("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", ("MPIRUN_ID",)),
    _Launcher("PMI_RANK", "PMI_SIZE", ("PMI_JOBID", "PALS_APID")),
    _Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", (_STEP,)),
]
# For the collector to note. It takes each name to end in a space.
NOTED = "".join(f"{launcher.rank} {launcher.size} " for launcher in _LAUNCHERS)
_REMOTE = ("srun", "sbatch", "aprun", "jsrun")
_RENDEZVOUS = ("rdzv_id", "rdzv_endpoint", "master_addr", "master_port")


class Job(NamedTuple):
    key: str
    size: int
    rank: int | None  # None for one of the torchruns of several hosts

    @property
    def member(self) -> str:
        return f"host-{os.uname().nodename}" if self.rank is None else f"rank-{self.rank}"


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def _key(environment: Mapping[str, str], size: int, identity: Sequence[str | None]) -> str:
    """A digest, as one of Open MPI's variables is a secret."""
    digest = hashlib.sha256(ascii([size, *identity, *map(environment.get, _ALLOCATION)]).encode()).hexdigest()
    known = _number(environment.get("SLURM_JOB_ID"))
    return digest[:10] if known is None else f"{known}-{digest[:10]}"


def job_in(environment: Mapping[str, str]) -> Job | None:
    """None for a process that is alone, as is the shell of `srun --pty`."""
    for launcher in _LAUNCHERS:
        rank, size = _number(environment.get(launcher.rank)), _number(environment.get(launcher.size))
        if rank is not None and size and not (_STEP in launcher.identity and "SLURM_PTY_PORT" in environment):
            key = _key(environment, size, [environment.get(name) for name in launcher.identity])
            return Job(key, size, rank) if size > 1 else None
    return None


def job_of(command: Sequence[str], environment: Mapping[str, str]) -> Job | None:
    """A torchrun that was started by hand on each host is known by its options."""
    if (job := job_in(environment)) or not (
        Path(command[0]).name == "torchrun" or "torch.distributed.run" in command[:3]
    ):
        return job
    words = [part for word in command for part in word.split("=", 1)]
    typed = {name.replace("-", "_"): value for name, value in reversed([*itertools.pairwise(words)])}
    hosts, *identity = (
        typed.get(f"__{name}", environment.get(f"PET_{name.upper()}")) for name in ("nnodes", *_RENDEZVOUS)
    )
    size = _number((hosts or "").partition(":")[0]) or 1
    return Job(_key(environment, size, identity), size, None) if size > 1 else None


def misplaced(program: str) -> str | None:
    if (name := Path(program).name) not in _REMOTE:
        return None
    inner = "srun" if name == "sbatch" else name
    return (
        f"{name} starts the program on other nodes, and gputime watches only this one. Put it after the "
        f"launcher: {inner} gputime -o job.gputime ./app"
    )
