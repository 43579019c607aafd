"""A trace of Perfetto's track events."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import BinaryIO

import numpy as np

from gputime.analysis.series import Series
from gputime.analysis.timeline import TABLES, Label, Piece, Timeline
from gputime.capture.parquet import distinct
from gputime.capture.stretches import Times
from gputime.views.protobuf import Block, Options, field, fixed, integers, messages, written
from gputime.views.terminal import printable

# The numbers of the fields in Perfetto's perfetto_trace.proto, by message.
_PACKET = 1
_TIMESTAMP, _SEQUENCE, _EVENT, _INTERNED, _FLAGS, _DESCRIPTOR = 8, 10, 11, 12, 13, 60
_CATEGORY, _ANNOTATION, _TYPE, _NAME, _TRACK, _COUNT, _FLOW = 3, 4, 9, 10, 11, 44, 47
_UUID, _TITLE, _PARENT, _COUNTER, _ORDERING, _RANK = 1, 2, 5, 8, 11, 12
_CATEGORIES, _NAMES, _KEYS, _TEXTS = 1, 2, 3, 29
_KEY, _INTEGER, _TEXT = 1, 4, 17
_UNIT_NAME = 6

_BEGIN, _END, _COUNTED = 1, 2, 4
_CLEARS_STATE, _NEEDS_STATE = 1, 2
_BY_RANK = 3
_ON_SEQUENCE = field(_SEQUENCE, 1)
_BATCH = 8192


def _packets(times: Times, event: list[Block], flags: bytes = b"") -> list[Block]:
    return messages(
        _PACKET, [*integers(_TIMESTAMP, times), Block(_ON_SEQUENCE + flags), *messages(_EVENT, event)]
    )


class _Interned(dict[tuple[int, str], int]):
    def __init__(self) -> None:
        self._annotation = functools.cache(self._annotated)

    def __missing__(self, key: tuple[int, str]) -> int:
        return self.setdefault(key, len(self) + 1)

    def _annotated(self, key: str, value: int | str) -> bytes:
        content = field(_INTEGER, value) if isinstance(value, int) else field(_TEXT, self[_TEXTS, value])
        return field(_ANNOTATION, field(_KEY, self[_KEYS, key]) + content)

    def fields_of(self, label: Label) -> bytes:
        named = field(_CATEGORY, self[_CATEGORIES, label.kind]) + field(_NAME, self[_NAMES, label.name])
        return named + b"".join(itertools.starmap(self._annotation, label.details.items()))

    def packet(self) -> bytes:
        entries = [
            field(kind, field(1, number) + field(2, printable(text))) for (kind, text), number in self.items()
        ]
        return field(
            _PACKET, _ON_SEQUENCE + field(_FLAGS, _CLEARS_STATE) + field(_INTERNED, b"".join(entries))
        )


class _Trace:
    def __init__(self, out: BinaryIO, program: str, devices: Mapping[str, str]) -> None:
        self._out, self._program, self._devices = out, program, devices
        self._uuids: dict[object, int] = {}

    def _uuid(self, key: object, title: str, fields: bytes) -> int:
        if key not in self._uuids:
            self._uuids[key] = len(self._uuids) + 1
            described = field(_UUID, self._uuids[key]) + field(_TITLE, printable(title)) + fields
            self._out.write(field(_PACKET, _ON_SEQUENCE + field(_DESCRIPTOR, described)))
        return self._uuids[key]

    def _under(self, device: str | None, pid: int, rank: int, process: str = "") -> bytes:
        title = self._devices[device] if device else f"{self._program}, {process}"
        parent = self._uuid(device or pid, title, field(_ORDERING, _BY_RANK))
        return field(_PARENT, parent) + field(_RANK, rank)

    def add_events(self, timeline: Timeline, piece: Piece) -> None:
        """A track's lanes are tracks of one name, which Perfetto shows as one."""
        tracks, width = list(timeline.tracks), int(piece.lanes.max()) + 1
        rows, row_of = distinct(piece.tracks * width + piece.lanes)
        uuids: list[int] = []
        for number, lane in (divmod(row, width) for row in rows):
            track = tracks[number]
            under = self._under(track.device, track.pid, track.rank, timeline.names[track.pid])
            uuids.append(self._uuid((track, lane), timeline.title_of(track), under))
        interned, uuid_of = _Interned(), np.take(uuids, row_of)
        labels, label_of = piece.described(piece.labels)
        named = Options(list(map(interned.fields_of, labels)))
        self._out.write(interned.packet())
        for part in (slice(first, first + _BATCH) for first in range(0, len(row_of), _BATCH)):
            on_track, links = integers(_TRACK, uuid_of[part]), piece.links[part]
            begin = [
                Block(field(_TYPE, _BEGIN)),
                *on_track,
                *fixed(_FLOW, links, links != 0),
                named.at(label_of[part]),
            ]
            blocks = _packets(piece.starts[part], begin, field(_FLAGS, _NEEDS_STATE))
            blocks += _packets(piece.stops[part], [Block(field(_TYPE, _END)), *on_track])
            self._out.write(written(blocks, len(links)))

    def add_series(self, series: Series) -> None:
        measure = series.measure
        unit, scale = ("%", 100) if measure.unit == "fraction" else (measure.unit, 1)
        placed = self._under(series.device, 0, 1 << 30) + field(_COUNTER, field(_UNIT_NAME, unit))
        uuid = self._uuid((series.device, measure), measure.title, placed)
        event = [Block(field(_TYPE, _COUNTED) + field(_TRACK, uuid)), *fixed(_COUNT, series.values * scale)]
        self._out.write(written(_packets(series.starts, event), len(series.starts)))


def write_trace(
    out: BinaryIO, program: str, devices: Mapping[str, str], timeline: Timeline, series: Iterable[Series]
) -> None:
    trace = _Trace(out, program, devices)
    for table in TABLES:
        for piece in timeline.pieces(table):
            trace.add_events(timeline, piece)
    for one in series:
        trace.add_series(one)
