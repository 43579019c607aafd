"""The ranks of a job: their times, their stragglers, and those that ended badly."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gputime import units
from gputime.analysis.results import Rank
from gputime.capture.members import Member, by_host
from gputime.capture.schema import Process, Recording
from gputime.capture.store import Store
from gputime.vendors.symbols import communicates

_KERNELS = """
    SELECT process, mangled_name, sum(calls), coalesce(sum(gpu_ns), 0)
    FROM by_shape JOIN numbered USING (process, shape) GROUP BY ALL
"""
_SUMS = {
    "copy_ns": "SELECT process, sum(gpu_ns) FROM copies GROUP BY process",
    "wait_ns": "SELECT process, sum(cpu_ns) FROM waited GROUP BY process",
}
# A straggler computes this much longer than the median rank, in share and in time.
_LATE_SHARE, _LATE_NS = 0.1, 1_000_000


def _ending(recording: Recording) -> str | None:
    if recording.wall_ns is None:
        return "killed, or still running"
    failed = f"exit {recording.exit_code}" if recording.exit_code else None
    return f"killed by {recording.signal}" if recording.signal else failed


def _ranks_in(member: Member) -> Iterator[tuple[Rank, list[Process]]]:
    """A recorder is one rank's, or that of a launcher such as torchrun."""
    recording, groups = member.recording, defaultdict(list)
    for process in member.processes:
        if process.rank is not None:
            groups[process.rank].append(process)
    if recording.rank is not None and not groups:
        groups[recording.rank] = []
    for number, processes in groups.items():
        devices = list(dict.fromkeys(device.key for process in processes for device in process.devices))
        cut = None if all(process.finished for process in processes) else "did not exit normally"
        if len(groups) == 1 and recording.rank is not None:
            wall_ns, ending = recording.wall_ns, _ending(recording) or cut
        else:
            wall_ns, ending = max(process.end_ns for process in processes) - member.shift_ns, cut
        yield Rank(number, recording.host, devices, wall_ns, ending), processes


def ranks_of(store: Store) -> list[Rank]:
    """It reads the sums that the summary has made of kernels and waits."""
    found = [one for member in store.members for one in _ranks_in(member)]
    if of_process := {process.key: rank for rank, processes in found for process in processes}:
        is_communication = functools.cache(communicates)
        for process, symbol, calls, gpu_ns in store.rows(_KERNELS):
            if rank := of_process.get(process):
                rank.launches += calls
                rank.communication_ns += gpu_ns * is_communication(symbol)
                rank.compute_ns += gpu_ns * (not is_communication(symbol))
        for name, query in _SUMS.items():
            for process, total_ns in store.rows(query):
                if rank := of_process.get(process):
                    setattr(rank, name, getattr(rank, name) + total_ns)
    return judged([rank for rank, _ in found])


def usual_compute_ns(ranks: Sequence[Rank]) -> int:
    """Ranks that only coordinate, or that died, set no pace."""
    return statistics.median_low(
        [one.compute_ns for one in ranks if one.compute_ns and not one.ending] or [0]
    )


def judged(ranks: Sequence[Rank]) -> list[Rank]:
    """In order. The others wait for a straggler inside their communication kernels, so compute tells it."""
    usual_ns = usual_compute_ns(ranks)
    for rank in ranks:
        rank.straggler = usual_ns > 0 and rank.compute_ns - usual_ns > max(_LATE_SHARE * usual_ns, _LATE_NS)
    return sorted(ranks, key=lambda rank: rank.rank)


def named(ranks: Sequence[Rank]) -> str:
    return f"Rank{'s' * (len(ranks) > 1)} {units.some([f'{one.rank} on {one.host}' for one in ranks])}"


def absent(store: Store) -> list[str]:
    size, present = store.recording.job_size or 0, {member.recording.rank for member in store.members}
    if not (count := max(size - len(store.members), 0)):
        return []
    numbers = [str(number) for number in range(min(size, len(present) + 3)) if number not in present][:3]
    which = "hosts" if None in present else f"ranks ({', '.join(numbers)}{', …' * (count > 3)})"
    return [
        f"This capture lacks {count:,} of the job's {size:,} {which}. If they saved theirs elsewhere, give "
        "all to gputime report."
    ]


def gaps_of_ranks(store: Store) -> list[str]:
    """One rank by itself is taken for a choice. A rank that exits with an error has lost nothing."""
    dead = defaultdict(list)
    for rank, _ in (one for member in store.members for one in _ranks_in(member)):
        if rank.ending and not rank.ending.startswith("exit"):
            dead[rank.ending].append(rank)
    return [
        *(
            f"{named(ranks)}: {ending}, so the last GPU work may be missing."
            for ending, ranks in dead.items()
        ),
        *absent(store) * (len(store.members) > 1),
    ]


def remarks_on_ranks(store: Store) -> list[str]:
    ranks = (rank for member in store.members for rank, _ in _ranks_in(member))
    failed = [rank for rank in ranks if (rank.ending or "").startswith("exit")]
    return ([f"{named(failed)} failed: {failed[0].ending}."] if failed else []) + absent(store)


def clock_remarks(store: Store) -> list[str]:
    """For whatever sets the times of several hosts side by side."""
    hosts = by_host(store.members)
    if len(hosts) < 2:
        return []
    errors = [members[0].recording.clock_error_ns for members in hosts.values()]
    how = (
        "by an unknown time, as not all clocks were synchronised"
        if None in errors
        else f"by up to {units.duration(sum(sorted(filter(None, errors))[-2:]))}, by their time service"
    )
    return [f"Hosts are aligned by their clocks, and may be off against each other {how}."]
