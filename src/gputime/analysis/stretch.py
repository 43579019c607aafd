"""`--from` and `--to`."""

from gputime import units
from gputime.analysis.series import READING_NS
from gputime.capture.parquet import quoted
from gputime.capture.store import Store
from gputime.errors import GputimeError

_MOST_SECONDS = 1e9
_ENDS = {
    "launches": "start_ns + gpu_ns",
    "copies": "start_ns + gpu_ns",
    "ranges": "end_ns",
    "allocations": "end_ns",
    "counter_samples": "end_ns",
}
_WORK = "(SELECT process, call FROM launches UNION ALL SELECT process, call FROM copies)"
# Ids rise with time, so few calls are left for the second join.
_EARLY_CALLS = f"""
    CREATE TABLE early_calls AS WITH possible AS MATERIALIZED (
        SELECT process, call, start_ns FROM calls
        JOIN (SELECT process, min(call) AS first FROM {_WORK} WHERE call != 0 GROUP BY ALL) USING (process)
        WHERE start_ns < $from_ns AND call >= first
    )
    FROM possible SEMI JOIN (FROM {_WORK} SEMI JOIN possible USING (process, call)) USING (process, call)
"""
_EARLIEST = """
    SELECT min(start_ns) FROM (
        SELECT start_ns FROM early_calls
        UNION ALL SELECT start_ns FROM calls WHERE start_ns + cpu_ns >= $from_ns
    )
"""
_LAST = "SELECT max(start_ns + gpu_ns) FROM launches"


def stretch_of(from_s: float | None, to_s: float | None) -> tuple[int, int] | None:
    for option, seconds in (("--from", from_s), ("--to", to_s)):
        if seconds is not None and not 0 <= seconds <= _MOST_SECONDS:
            raise GputimeError(
                f"{option} is {seconds:g}. Give seconds since the program's start, such as 1.5."
            )
    if from_s is None and to_s is None:
        return None
    from_ns, to_ns = round((from_s or 0) * 1e9), round((_MOST_SECONDS if to_s is None else to_s) * 1e9)
    if to_ns <= from_ns:
        raise GputimeError("--to must be later than --from. Both are seconds since the program's start.")
    return from_ns, to_ns


def narrow_to_stretch(store: Store, from_ns: int, to_ns: int) -> None:
    """From now on the store has only what reaches into these times, and the calls that started that work."""
    if not store.recording.timed:
        raise GputimeError(
            "--instructions records no times. Leave out --from and --to, or record a plain run."
        )
    if from_ns >= store.end_ns and from_ns >= (store.rows(_LAST)[0][0] or 0):
        raise GputimeError(
            f"--from is {from_ns / 1e9:g} s, and the capture ends after {units.duration(store.end_ns)}. "
            "Give seconds since the program's start."
        )

    def reaches_in(end: str) -> str:
        return f"start_ns < {to_ns} AND (start_ns >= {from_ns} OR coalesce({end} > {from_ns}, true))"

    # DuckDB takes narrowed tables for tiny, and would hash them. Our joins have the small side on the right.
    store.rows("SET disabled_optimizers = 'join_order, build_side_probe_side'")
    for table, end in _ENDS.items():
        store.narrow(table, reaches_in(end))
    if gone := [quoted(process.key) for process in store.processes if process.end_ns < from_ns]:
        store.narrow("allocations", f"process NOT IN ({', '.join(gone)})")
    store.rows(_EARLY_CALLS, from_ns=from_ns)
    earliest_ns = store.rows(_EARLIEST, from_ns=from_ns)[0][0] or 0
    store.narrow("calls", f"start_ns >= {earliest_ns} AND start_ns < {to_ns}")
    is_early = "hash(process, call) IN (SELECT hash(process, call) FROM early_calls)"
    store.narrow("calls", f"{reaches_in('start_ns + cpu_ns')} OR {is_early}")
    store.narrow("samples", f"time_ns > {from_ns - READING_NS} AND time_ns < {to_ns}")
    store.narrow("metrics", "(process, call) IN (SELECT process, call FROM launches)")
    store.stretch = from_ns, to_ns
