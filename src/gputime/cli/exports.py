"""`gputime report --format html|perfetto`."""

import itertools
from collections.abc import Collection, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TextIO

import numpy as np

from gputime.analysis.activity import timing_of
from gputime.analysis.kernels import narrow_to_kernels
from gputime.analysis.ranges import narrow_to_range
from gputime.analysis.scopes import CALLER, RANGE, Tree
from gputime.analysis.series import busy_series, series_of
from gputime.analysis.summary import narrowed_summary
from gputime.analysis.timeline import TABLES, Timeline, device_names
from gputime.capture.store import Store
from gputime.errors import GputimeError
from gputime.views.html.document import packed, write_document
from gputime.views.html.flames import flame_data
from gputime.views.html.kernels import kernel_data
from gputime.views.html.timeline import series_data, timeline_data
from gputime.views.perfetto import write_trace

# A browser needs about 60 bytes for each.
MOST_IN_FULL = 25_000_000
# They take three seconds to disassemble.
MOST_INSTRUCTIONS = 150_000


def _code(store: Store, symbols: Collection[str] | None) -> Iterator[str]:
    from gputime.analysis.listings import add_texts
    from gputime.analysis.tallied import listings_of, names_of
    from gputime.views.html.code import code_data

    listings = [one for one in listings_of(store) if symbols is None or one.kernel in symbols]
    shown = listings[: np.searchsorted(np.cumsum(list(map(len, listings))), MOST_INSTRUCTIONS) + 1]
    add_texts(shown)
    return code_data(shown, names_of(store, shown), {one.kernel for one in listings[len(shown) :]})


def _begin_timeline(pool: Executor, store: Store) -> Future[list[str]]:
    counts, in_full = {table: store.count(table) for table in TABLES}, store.stretch is not None
    if in_full and sum(counts.values()) > MOST_IN_FULL:
        raise GputimeError(
            f"This stretch has {sum(counts.values()):,} events, and a page holds {MOST_IN_FULL:,} in full. "
            "Move --from and --to closer, or leave them out for a thinned page."
        )
    data = timeline_data(Timeline(store.for_another_thread()), counts, device_names(store), in_full)
    return pool.submit(list, data if store.recording.timed else ())


def write_page(store: Store, symbols: Collection[str] | None, in_range: str | None, out: TextIO) -> None:
    with ThreadPoolExecutor(1) as pool:
        # The summary needs the tables before they are narrowed, and the timeline after.
        timeline = _begin_timeline(pool, store) if (symbols, in_range) == (None, None) else None
        timing = timing_of(store)
        span, summary = timing.span, narrowed_summary(store, symbols, in_range, timing)
        busy = list(busy_series(timing)) if summary.keeps_timing else []
        del timing
        data = list(_code(store, symbols)) if store.has_code and not store.stretch else []
        if symbols is not None:
            narrow_to_kernels(store, symbols)
        timeline = timeline or _begin_timeline(pool, store)
        kinds = [RANGE] * store.has("ranges") + [CALLER] * store.recording.callers
        data += [kernel_data(summary, store), flame_data(Tree(store, kind, span, symbols) for kind in kinds)]
        if store.recording.timed:
            series, span_ns = (
                itertools.chain(busy, series_of(store, span.last_ns)),
                span.last_ns - span.first_ns,
            )
            data.append(packed("span", [span.first_ns, span.last_ns]))
            data.append(series_data(series, device_names(store), span_ns, store.stretch is not None))
        write_document(out, summary, data + timeline.result())


def write_perfetto(store: Store, symbols: Collection[str] | None, in_range: str | None, out: TextIO) -> None:
    if not store.recording.timed:
        raise GputimeError("--instructions records no times, so there is no trace. Record a plain run.")
    if in_range is not None:
        narrow_to_range(store, in_range)
    if symbols is not None:
        narrow_to_kernels(store, symbols)
    out.flush()
    timeline, series = Timeline(store), series_of(store, store.end_ns)
    write_trace(out.buffer, store.recording.program, device_names(store), timeline, series)
