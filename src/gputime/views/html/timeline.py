"""The page's data over time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gputime.analysis.series import Measure, Series, coarser
from gputime.analysis.thinning import Bars, bars_of
from gputime.analysis.timeline import TABLES, Timeline, Track
from gputime.capture.stretches import Times
from gputime.views.html.document import packed
from gputime.views.terminal import printable

# These keep a page under 20 MB.
MOST_EVENTS = 800_000
_MOST_STEPS = 40_000


def _gaps_and_lengths(starts: Times, stops: Times) -> dict[str, Times]:
    """They have fewer digits than the times."""
    return {"gaps": starts - np.append(0, stops[:-1]), "lengths": stops - starts}


def _columns(bars: Bars, labels: Times) -> dict[str, Any]:
    firsts = np.flatnonzero(np.append(True, np.diff(bars.tracks) | np.diff(bars.lanes)))
    several = bars.counts > 1
    columns = {
        "runs": np.column_stack(
            [bars.tracks[firsts], bars.lanes[firsts], np.diff(firsts, append=len(labels))]
        ),
        **_gaps_and_lengths(bars.starts, bars.stops),
        "labels": labels,
        "link_steps": np.diff(bars.links[~several], prepend=0),
        # Of the bars that hold several events.
        "merged_steps": np.diff(np.flatnonzero(several), prepend=0),
        "counts": bars.counts[several],
        "busy": bars.busy_ns[several],
    }
    return {name: column.tolist() for name, column in columns.items()}


def _track(timeline: Timeline, track: Track, devices: Mapping[str, str]) -> dict[str, Any]:
    return {
        "group": printable(devices[track.device]) if track.device else f"Host, {timeline.names[track.pid]}",
        "title": timeline.title_of(track),
        "table": track.table,
        "order": [[*devices, None].index(track.device), track.pid, track.rank],
    }


def timeline_data(
    timeline: Timeline, counts: Mapping[str, int], devices: Mapping[str, str], in_full: bool
) -> Iterator[str]:
    labels: dict[tuple[Any, ...], int] = {}
    fits, thinned = in_full or sum(counts.values()) <= MOST_EVENTS, {}
    for table in TABLES:
        kept_share, bar_count = 1 if fits else MOST_EVENTS / len(TABLES) / max(counts[table], 1), 0
        for piece in timeline.pieces(table):
            bars = bars_of(piece, kept_share)
            used, positions = piece.described(bars.labels)
            found = ((printable(one.name), one.kind, one.symbol, tuple(one.details.items())) for one in used)
            numbers = np.array([labels.setdefault(label, len(labels)) for label in found])
            yield packed("bars", _columns(bars, numbers[positions]))
            bar_count += len(positions)
        if bar_count < counts[table]:
            thinned[table] = {"events": counts[table], "bars": bar_count}
    tracks = [_track(timeline, track, devices) for track in timeline.tracks]
    yield packed("timeline", {"tracks": tracks, "labels": list(labels), "thinned": thinned})


def series_data(series: Iterable[Series], devices: Mapping[str, str], span_ns: int, in_full: bool) -> str:
    most_steps = _MOST_STEPS // max(len(devices), 1)
    step_ns, coarse = max(span_ns // most_steps, 1), set()
    pieces: dict[tuple[str, Measure], list[Series]] = defaultdict(list)
    for one in series:
        if not in_full and len(one.starts) > most_steps:
            one = coarser(one, step_ns)
            coarse.add((one.device, one.measure))
        pieces[one.device, one.measure].append(one)
    whole = []
    for (device, measure), parts in pieces.items():
        starts, stops, values = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("starts", "stops", "values")
        )
        columns = _gaps_and_lengths(starts, stops) | {
            "values": values.round(4 if measure.unit == "fraction" else 0)
        }
        whole.append(
            {
                "group": printable(devices[device]),
                **measure._asdict(),
                "step": step_ns if (device, measure) in coarse else None,
                **{name: column.tolist() for name, column in columns.items()},
            }
        )
    return packed("series", whole)
