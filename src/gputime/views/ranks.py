"""`--by rank`: the spread, then hosts, GPUs and ranks."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gputime import units
from gputime.analysis.results import Rank, Summary
from gputime.views.terminal import printable, table

# Of more rows than this, the text has those that computed longest.
_MOST_ROWS = 16
_TIMES = {
    "compute": "compute_ns",
    "communication": "communication_ns",
    "copies": "copy_ns",
    "host waits": "wait_ns",
}


def _spread(ranks: Sequence[Rank]) -> list[str]:
    rows = [["a rank's", "least", "median", "most", "most in"]]
    for label, name in {**_TIMES, "wall": "wall_ns"}.items():
        known = sorted((ns, -rank.rank) for rank in ranks if (ns := getattr(rank, name)) is not None)
        if known and known[-1][0]:
            times = (known[0][0], statistics.median_low(ns for ns, _ in known), known[-1][0])
            rows.append([label, *map(units.duration, times), f"rank {-known[-1][1]}"])
    return table(rows, {0, 4})


def _means(ranks: Sequence[Rank]) -> list[str]:
    return [units.duration(statistics.mean(getattr(one, name) for one in ranks)) for name in _TIMES.values()]


def _note(ranks: Sequence[Rank]) -> str:
    notes = [
        *("straggler" for rank in ranks if rank.straggler),
        *(rank.ending for rank in ranks if rank.ending),
    ]
    return ", ".join(dict.fromkeys(notes))


def _section(head: list[str], groups: Sequence[tuple[list[str], Sequence[Rank]]], width: int) -> list[str]:
    def weight(ranks: Sequence[Rank]) -> tuple[bool, float]:
        return bool(_note(ranks)), statistics.mean(rank.compute_ns for rank in ranks)

    more = len(groups) - _MOST_ROWS
    shown = sorted(groups, key=lambda one: weight(one[1]), reverse=True)[:_MOST_ROWS] if more > 0 else groups
    rows = [[*map(printable, [*cells, *_means(ranks), _note(ranks)])] for cells, ranks in shown]
    lines = table([[*head, *_TIMES, ""], *rows], {0, 1, len(head) + len(_TIMES)}, width)
    return lines + [f"and {more:,} that computed less; --format csv has all ranks"] * (more > 0)


def rank_sections(summary: Summary, width: int) -> Iterator[list[str]]:
    """A host's and a GPU's times are the means of their ranks."""
    hosts, gpus = defaultdict(list), defaultdict(list)
    for rank in summary.ranks:
        hosts[rank.host].append(rank)
        for key in rank.devices:
            gpus[key].append(rank)
    yield _spread(summary.ranks)
    of_hosts = [([host, str(len(ranks))], ranks) for host, ranks in hosts.items()]
    yield _section(["host", "ranks"], of_hosts, width)
    if of_gpus := [
        ([str(number), one.host, units.percent(one.busy_share), str(len(gpus[one.key]))], gpus[one.key])
        for number, one in enumerate(summary.timed_devices)
        if one.key in gpus
    ]:
        yield _section(["GPU", "host", "busy", "ranks"], of_gpus, width)
    of_ranks = [([str(one.rank), one.host, f"{one.launches:,}"], [one]) for one in summary.ranks]
    yield _section(["rank", "host", "launches"], of_ranks, width)
