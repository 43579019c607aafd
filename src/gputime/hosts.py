"""Summarises a job host by host, here or on a Dask cluster, so that memory follows the largest host."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gputime.analysis.activity import timing_of
from gputime.analysis.idle import Cause
from gputime.analysis.merging import Part, merged, part_of
from gputime.analysis.results import Summary
from gputime.analysis.summary import blame, summarise
from gputime.capture.members import Member, by_host
from gputime.capture.parquet import usable_threads
from gputime.capture.schema import DEFAULT
from gputime.capture.store import Store
from gputime.errors import GputimeError
from gputime.loading import Run, opened_part

_CONNECT_S = 10

Result = TypeVar("Result")
# Passes on the parts of this many hosts.
Progress = Callable[[Iterable[Part], int], Iterable[Part]]


def _run_of(members: Iterable[Member]) -> Run:
    return [(member.streams.absolute(), member.recording) for member in members]


def _on_part(function: Callable[[Store], Result], ambiguous: Sequence[str], run: Run) -> Result:
    if not run[0][0].is_dir():
        raise GputimeError(
            f"{os.uname().nodename} has no {run[0][0].parent}. Put the capture where all workers see it."
        )
    with opened_part(run, ambiguous) as store:
        return function(store)


def _here(task: Callable[[Run], Result], runs: Sequence[Run]) -> Iterator[Result]:
    with ThreadPoolExecutor(usable_threads()) as pool:
        yield from pool.map(task, runs)


def _on_dask(scheduler: str, task: Callable[[Run], Result], runs: Sequence[Run]) -> Iterator[Result]:
    try:
        from distributed import Client
        from distributed.comm.addressing import resolve_address
    except ImportError as error:
        raise GputimeError("--scheduler needs Dask. Run: pip install 'gputime[cluster]'") from error
    try:
        resolve_address(scheduler)  # a client that is given a bad one hangs
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, AssertionError) as error:
        raise GputimeError(
            f"No Dask scheduler answers at {scheduler}. Give its address, such as tcp://HOST:8786."
        ) from error
    with client:
        if not any(client.nthreads().values()):
            raise GputimeError(f"The scheduler at {scheduler} has no workers. Start some with dask worker.")
        futures = [client.submit(functools.partial(task, run), pure=False) for run in runs]
        while futures:
            yield futures.pop(0).result()


def summary_of(
    store: Store, scheduler: str | None = None, progress: Progress = lambda parts, _: parts
) -> Summary:
    hosts = by_host(store.members)
    each = functools.partial(_on_dask, scheduler) if scheduler else _here
    # The depths measure a few launches, and need them all at once.
    if len(hosts) == 1 or store.recording.depth != DEFAULT:
        if not scheduler or not store.recording.job:
            return summarise(store)
        (summary,) = each(functools.partial(_on_part, summarise, store.ambiguous), [_run_of(store.members)])
        return summary

    def blamed(device: str) -> tuple[Cause, int]:
        with opened_part(_run_of(hosts[store.hosts[device]]), store.ambiguous) as host:
            return blame(host, timing_of(host), device)

    task, runs = functools.partial(_on_part, part_of, store.ambiguous), list(map(_run_of, hosts.values()))
    return merged(store, progress(each(task, runs), len(runs)), blamed)
