"""What the host did while a GPU sat idle: the call that it was in, or else what it launched next."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.activity import Work
from gputime.analysis.names import caller_place, short_name
from gputime.analysis.span import Span
from gputime.capture.store import Store
from gputime.capture.stretches import Stretches, Times

_KEY = "hash(process, name, range_id, caller_id)"
_CALLS = "calls WHERE cpu_ns >= $shortest_ns AND process IN (SELECT unnest($processes::VARCHAR[]))"
_NEXT = """(
    SELECT start_ns, process, name, range_id, caller_id FROM kernels WHERE device = $device
    UNION ALL SELECT start_ns, process, NULL, range_id, caller_id FROM copies WHERE device = $device
) SEMI JOIN gap_ends USING (start_ns)"""
_KEYS = f"""
    SELECT key, found.name, ranges.name, callers.name, callers.file, callers.line
    FROM (SELECT DISTINCT {_KEY} AS key, process, name, range_id, caller_id FROM {{}}) AS found
    LEFT JOIN scopes AS ranges ON ranges.process = found.process AND ranges.id = range_id
    LEFT JOIN scopes AS callers ON callers.process = found.process AND callers.id = caller_id
"""


@dataclass(frozen=True)
class Cause:
    call: str | None = None  # that the host was in
    next: str | None = None  # else the work that it launched next, where that has no range or caller
    range: str | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None

    @property
    def words(self) -> str:
        """Such as "before train.py:88"."""
        place = self.function and caller_place(self.function, self.file, self.line)
        if self.call:
            return (
                f"in {self.call}"
                + f" at {place}" * bool(place)
                + f" in range {self.range}" * bool(self.range)
            )
        if place:
            return f"before {place}" + f" in range {self.range}" * bool(self.range)
        return (
            f"before range {self.range}"
            if self.range
            else f"before {self.next}"
            if self.next
            else "around a pause"
        )


def _totals(keys: NDArray[Any], idle_ns: Times) -> dict[int, int]:
    distinct, positions = np.unique(keys[idle_ns > 0], return_inverse=True)
    return dict(
        zip(
            distinct.tolist(),
            np.bincount(positions, idle_ns[idle_ns > 0]).astype(np.int64).tolist(),
            strict=True,
        )
    )


def _in_calls(
    store: Store, device: str, gaps: Stretches, shortest_ns: int
) -> tuple[Counter[Cause], Stretches]:
    """Also gives the time of the calls. Of calls at one time, the first to begin is blamed."""
    processes = [process.key for process in store.users_of(device)]
    asked: dict[str, Any] = {"shortest_ns": shortest_ns, "processes": processes}
    query = f"SELECT start_ns, start_ns + cpu_ns AS stop_ns, {_KEY} AS key FROM {_CALLS}"
    starts, stops, keys = map(np.asarray, store.database.execute(query, asked).fetchnumpy().values())
    order = np.argsort(starts, kind="stable")
    starts, stops, keys = starts[order], np.maximum.accumulate(stops[order]), keys[order]
    np.maximum(starts[1:], stops[:-1], out=starts[1:])
    totals, causes = _totals(keys, gaps.within(starts, stops)), Counter[Cause]()
    for key, name, *origin in store.rows(_KEYS.format(_CALLS), **asked):
        causes[Cause((name or "a call").removesuffix(" (blocking)"), None, *origin)] += totals.get(key, 0)
    return causes, Stretches(starts, stops)


def _before_work(store: Store, device: str, ends: Times, idle_ns: Times) -> Counter[Cause]:
    store.database.register("gap_ends", {"start_ns": ends})
    found = store.database.execute(
        f"SELECT start_ns, {_KEY} AS key FROM {_NEXT}", {"device": device}
    ).fetchnumpy()
    keys = np.zeros(len(ends), np.uint64)
    keys[np.searchsorted(ends, found["start_ns"])] = found["key"]
    totals, causes = _totals(keys, idle_ns), Counter[Cause]()
    for key, kernel, *origin in store.rows(_KEYS.format(_NEXT), device=device):
        work = f"launches of {short_name(kernel)}" if kernel else "copies"
        causes[Cause(None, None if any(origin) else work, *origin)] += totals.get(key, 0)
    store.database.unregister("gap_ends")
    return causes


def causes_of(
    store: Store, device: str, work: Work, span: Span, shortest_gap_ns: int = 1
) -> list[tuple[Cause, int]]:
    """The nanoseconds of each, the most first, for the gaps between the first launch and the last work."""
    if not work.busy.total_ns:
        return []
    starts, ends = work.gaps()
    idle_ns = span.within(starts, ends)
    long, paused = idle_ns >= shortest_gap_ns, idle_ns < ends - starts
    causes = Counter({Cause(): int(idle_ns[long & paused].sum())})
    starts, ends = starts[long & ~paused], ends[long & ~paused]
    in_calls, calls = _in_calls(store, device, Stretches(starts, ends), shortest_gap_ns // 10)
    return (
        causes + in_calls + _before_work(store, device, ends, ends - starts - calls.within(starts, ends))
    ).most_common()
