"""What a capture lacks, in words."""

from collections import Counter

from gputime import units
from gputime.analysis.names import short_name, short_names
from gputime.analysis.ranks import gaps_of_ranks
from gputime.capture.store import Store
from gputime.vendors.calls import CUDA_FAULTS
from gputime.vendors.nvidia.refusals import LOST_SAMPLES, NO_COUNTS
from gputime.vendors.symbols import demangled


def dropped_records(store: Store) -> int:
    return sum(
        process.dropped + sum(process.untimed.values())
        for run in store.runs.values()
        for process in run.processes
    )


def gaps_of(store: Store) -> list[str]:
    """Empty if the capture is complete."""
    gaps = [gap for run in store.runs.values() for gap in _gaps_of_run(run)] + gaps_of_ranks(store)
    if absent := [f"--{depth}" for depth in store.recording.depths if depth not in store.runs]:
        gaps.append(
            f"There is no run for {' and '.join(absent)}: an earlier run failed, or gputime was ended."
        )
    for run in list(store.runs.values())[1:]:
        if ending := run.recording.signal or run.recording.exit_code:
            gaps.append(f"The program failed in the run for --{run.recording.depth} ({ending}).")
    return list(dict.fromkeys(gaps))


def _gaps_of_run(store: Store) -> list[str]:
    recording, processes = store.recording, store.processes
    gaps = [*recording.failures, *(failure for process in processes for failure in process.failures)]
    reasons = [item for process in processes for item in process.unmeasured.items()]
    if empty := [short_name(demangled(symbol)) for symbol, reason in reasons if reason == NO_COUNTS]:
        gaps.append(f"No counts came back for launches of {units.some(empty)}. A newer driver may help.")
    gaps += [reason for _, reason in reasons if reason == LOST_SAMPLES]
    unended = [member.recording for member in store.members if member.recording.wall_ns is None]
    if any(one.rank is None for one in unended) and not recording.imported:
        gaps.append(
            "gputime did not see the program end: one of the two was killed, or it is still running. Wall "
            "time is up to the last record."
        )
    unranked = [process for process in processes if process.rank is None]
    if cut := sorted({process.pid for process in unranked if not process.finished and not process.failures}):
        who = ("Process " if len(cut) == 1 else "Processes ") + units.some([str(pid) for pid in cut])
        gaps.append(
            f"{who} did not exit normally while recorded, so the last moments of GPU work may be missing."
        )
    if lost := sum(process.dropped for process in processes):
        gaps.append(f"{units.count(lost, 'record')} could not be kept, so counts and times are too low.")
    if untimed := sum((Counter(process.untimed) for process in processes), Counter()):
        names = units.some(list(short_names(name for name, _ in untimed.most_common()).values()))
        crashed = any(error.code in CUDA_FAULTS for process in processes for error in process.errors)
        cause = (
            "the device fault wiped them"
            if crashed
            else "the recording ended first, or the device failed"
            if recording.ran_on or recording.block
            else "the program ended first, or the device failed. Synchronise before exit"
        )
        gaps.append(
            f"No times for {units.count(untimed.total(), 'launch or copy', 'launches or copies')} "
            f"({names}): {cause}."
        )
    return gaps
