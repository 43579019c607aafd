"""Launches, copies, calls and ranges as intervals on tracks, a piece at a time."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.lanes import Lanes
from gputime.analysis.names import copy_name, short_names
from gputime.analysis.windows import windows_of
from gputime.capture.parquet import distinct
from gputime.capture.store import Store
from gputime.capture.stretches import Times
from gputime.vendors.calls import STARTING_KINDS

# Each table's stop, and the columns that decide an event's track and label.
_TABLES = {
    "launches": ("start_ns + gpu_ns", "process, stream, shape"),
    "copies": ("start_ns + gpu_ns", "process, stream, device, direction, bytes, host_memory"),
    "ranges": ("coalesce(end_ns, {end_ns})", "process, thread, name, domain, end_ns IS NULL"),
    "calls": ("start_ns + cpu_ns", "process, thread, name, kind, result"),
}
TABLES = tuple(_TABLES)
_SHAPES = """
    SELECT process, shape, device, full_name, mangled_name, [grid_x, grid_y, grid_z],
           [block_x, block_y, block_z], registers, static_shared_bytes + dynamic_shared_bytes
    FROM shapes
"""
# A link is the process's number and the call's, and fits the integers of JavaScript.
_CALL_BITS = 36


class Track(NamedTuple):
    table: str
    device: str | None  # None on the host
    pid: int
    place: int  # the stream, or the thread's number in its process

    @property
    def rank(self) -> int:
        """Among the tracks of its process."""
        return self.place % (1 << 24) * len(TABLES) + TABLES.index(self.table)


class Label(NamedTuple):
    name: str
    kind: str
    details: dict[str, int | str]
    symbol: str | None = None


@dataclass
class Piece:
    """Events in order of their tracks, and in each of their starts."""

    tracks: Times  # positions in Timeline.tracks
    lanes: Times
    starts: Times
    stops: Times
    labels: Times
    links: Times  # equal for a call and the work that it started; else zero
    label_of: Callable[[int], Label]

    def described(self, labels: Times) -> tuple[list[Label], Times]:
        """The distinct ones of these labels, and each one's position among them."""
        used, positions = distinct(labels)
        return list(map(self.label_of, used)), positions


class _Kinds(NamedTuple):
    """The distinct combinations of track and label, in order of their hashes."""

    keys: NDArray[np.uint64]
    tracks: Times
    processes: Times  # zero for those that have no links
    label_of: Callable[[int], Label]

    def positions_of(self, keys: NDArray[np.uint64]) -> Times:
        return np.searchsorted(self.keys[:-1], keys)


def _order_of(tracks: Times, starts: Times, stops: Times) -> Times:
    """By track, by start, and the longer first. The rows come nearly in order of time."""
    order = np.argsort(starts, kind="stable")
    order = order[np.argsort(tracks.astype(np.min_scalar_type(tracks.max()))[order], kind="stable")]
    tied = np.diff(starts[order]) == 0
    return np.lexsort((-stops, starts, tracks)) if (np.diff(stops[order])[tied] > 0).any() else order


def _known(**details: int | str | None) -> dict[str, int | str]:
    return {name: value for name, value in details.items() if value is not None}


def _size(sides: Sequence[int | None]) -> str | None:
    return None if None in sides else ", ".join(map(str, sides))


def device_names(store: Store) -> dict[str, str]:
    return {
        key: f"{device.kind.upper()} {number}: {device.name}"
        + f" on {store.hosts[key]}" * bool(store.recording.job)
        for number, (key, device) in enumerate(store.devices.items())
    }


def _pids_of(store: Store) -> tuple[dict[str, int], dict[int, str]]:
    """For each stream's key a process id that no other host has, and a name for each of those."""
    pids, names = dict[str, int](), dict[int, str]()
    for number, member in enumerate(store.members):
        ranks = {process.pid: process.rank for process in member.processes}
        for key in (path.name for path in member.sealed):
            pid = int(key.split("-")[1])
            pids[key] = (number << 32) + pid
            names[pids[key]] = f"pid {pid}" if ranks.get(pid) is None else f"rank {ranks[pid]}"
    return pids, names


class Timeline:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._are_several = len(store.members) > 1 or len({process.pid for process in store.processes}) > 1
        self.tracks: dict[Track, int] = {}
        self._threads: dict[int, dict[int, int]] = defaultdict(dict)
        self._lanes: dict[int, Lanes] = defaultdict(Lanes)
        self._processes = {process.key: number for number, process in enumerate(store.processes, 1)}
        self._pids, self.names = _pids_of(store)
        self._shapes = {(process, shape): rest for process, shape, *rest in store.rows(_SHAPES)}
        self._names = short_names({shape[1] for shape in self._shapes.values()})

    def title_of(self, track: Track) -> str:
        title = f"{'stream' if track.device else 'thread'} {track.place}"
        if track.device and self._are_several:
            title = f"{self.names[track.pid]} {title}"
        return title if track.table == "launches" else f"{title} {track.table}"

    def _track_of(self, table: str, process: str, place: int, first: Any) -> int:
        pid = self._pids[process]
        if table in ("launches", "copies"):
            track = Track(
                table, self._shapes[process, first][0] if table == "launches" else first, pid, place
            )
        else:
            threads = self._threads[pid]
            track = Track(table, None, pid, threads.setdefault(place, len(threads) + 1))
        return self.tracks.setdefault(track, len(self.tracks))

    def _label_of(self, table: str, kinds: Sequence[tuple[Any, ...]], position: int) -> Label:
        _, _, process, _, *fields = kinds[position]
        if table == "launches":
            _, full_name, symbol, grid, block, registers, shared_bytes = self._shapes[process, fields[0]]
            details = _known(
                grid=_size(grid), block=_size(block), registers=registers, shared_bytes=shared_bytes
            )
            return Label(self._names[full_name], "kernel", details, symbol)
        if table == "copies":
            _, direction, byte_count, memory = fields
            return Label(copy_name(direction), "transfer", _known(bytes=byte_count, host_memory=memory))
        if table == "ranges":
            name, domain, is_open = fields
            return Label(
                name or "(unnamed)", "range", _known(domain=domain, closed="never" if is_open else None)
            )
        name, kind, result = fields
        return Label(name, kind, _known(result=result or None))

    def _kinds(self, table: str, window: str) -> _Kinds:
        columns = _TABLES[table][1]
        rows = self._store.rows(
            f"SELECT hash({columns}), min(start_ns), {columns} FROM {table} WHERE {window} "
            "GROUP BY ALL ORDER BY 2, 1"
        )
        tracks = {
            row[0]: self._track_of(table, *row[2:5]) for row in rows
        }  # threads are numbered as they come
        rows.sort()
        linking = [
            self._processes.get(row[2], 0) * (table != "calls" or row[5] in STARTING_KINDS) for row in rows
        ]
        return _Kinds(
            np.array([row[0] for row in rows], np.uint64),
            np.array([tracks[row[0]] for row in rows]),
            np.array(linking),
            functools.partial(self._label_of, table, rows),
        )

    def _piece(self, kinds: _Kinds, labels: Times, starts: Times, stops: Times, calls: Times) -> Piece:
        order = _order_of(kinds.tracks[labels], starts, stops)
        labels, starts, stops, calls = labels[order], starts[order], stops[order], calls[order]
        tracks, processes = kinds.tracks[labels], kinds.processes[labels]
        links = (processes << _CALL_BITS | calls & (1 << _CALL_BITS) - 1) * ((calls != 0) & (processes != 0))
        edges = [0, *(np.flatnonzero(tracks[1:] != tracks[:-1]) + 1).tolist(), len(tracks)]
        lanes = [
            self._lanes[int(tracks[first])].assign(starts[first:last], stops[first:last])
            for first, last in itertools.pairwise(edges)
        ]
        return Piece(tracks, np.concatenate(lanes), starts, stops, labels, links, kinds.label_of)

    def pieces(self, table: str) -> Iterator[Piece]:
        """In order of time. Each adds to `tracks` those that it needs."""
        (stop, columns), kinds = _TABLES[table], None
        query = (
            f"SELECT hash({columns}), greatest(start_ns, 0) AS start, "
            f"greatest({stop.format(end_ns=self._store.end_ns)}, start), "
            f"{'0::BIGINT' if table == 'ranges' else 'call'} FROM {table} WHERE "
        )
        for window in windows_of(self._store, table):
            keys, *events = map(
                np.asarray, self._store.database.execute(query + window).fetchnumpy().values()
            )
            if len(keys):
                # A program in a loop has the same kinds in each window.
                if not kinds or (kinds.keys[labels := kinds.positions_of(keys)] != keys).any():
                    kinds = self._kinds(table, window)
                    labels = kinds.positions_of(keys)
                yield self._piece(kinds, labels, *events)
