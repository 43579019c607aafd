"""Peak memory, and what was never freed."""

from gputime.analysis.results import Memory
from gputime.capture.parquet import quoted
from gputime.capture.store import Store

# What a process leaves allocated goes when it ends, so processes that run in turn do not add up.
_CHANGES = """(
    WITH held AS NOT MATERIALIZED (
        SELECT CASE WHEN kind = 'pinned' THEN 'pinned' ELSE device END AS place, bytes, start_ns,
               greatest(coalesce(end_ns, exit_ns), start_ns + 1) AS end_ns
        FROM allocations
        JOIN (SELECT unnest([{keys}]::VARCHAR[]) AS process, unnest({ends}::BIGINT[]) AS exit_ns)
        USING (process)
    )
    SELECT place, start_ns, bytes FROM held UNION ALL SELECT place, end_ns, -bytes FROM held
)"""
_PEAKS = """
    SELECT place, max(level)
    FROM (SELECT place, sum(bytes) OVER (PARTITION BY place ORDER BY start_ns) AS level FROM {})
    GROUP BY place
"""
# A module's variables and the driver's pool for graphs are not the program's to free.
_LEFT = """
    SELECT process, count(*), sum(bytes) FROM allocations
    WHERE end_ns IS NULL AND kind IN ('device', 'managed') GROUP BY process
"""


def changes_of(store: Store) -> str:
    """SQL for each rise and fall of the memory held in a `place`: a device, or "pinned"."""
    keys = ", ".join(quoted(process.key) for process in store.processes)
    return _CHANGES.format(keys=keys, ends=[int(process.end_ns) for process in store.processes])


def memory_of(store: Store) -> tuple[Memory, dict[str | None, int]]:
    """Also the peak of each device by its key, and under None that of buffers that devices share."""
    processes = store.processes
    peaks = dict(store.rows(_PEAKS.format(changes_of(store))))
    pinned_bytes = peaks.pop("pinned", 0)

    # A process that was cut short, or lost records, may have freed anything.
    whole = {
        process.key: process
        for process in processes
        if process.finished and not process.dropped and not process.failures and not store.recording.ran_on
    }
    if not whole or store.lacks("allocations"):
        return Memory(pinned_bytes, None, None, None, [], store.recording.block), peaks
    left = [(whole[key].memory_pool, count, size) for key, count, size in store.rows(_LEFT) if key in whole]
    memory = Memory(
        peak_pinned_bytes=pinned_bytes,
        never_freed_bytes=sum(size for pool, _, size in left if not pool),
        never_freed_allocations=sum(count for pool, count, _ in left if not pool),
        pooled_bytes=sum(size for pool, _, size in left if pool),
        pools=sorted({pool for pool, _, _ in left if pool}),
        is_growth=store.recording.block,
    )
    return memory, peaks
