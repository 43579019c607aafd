"""Turns streams into tables. Sealing can be repeated or interrupted: each stream ends in one rename."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from gputime.capture import folder, framing
from gputime.capture.schema import Recording
from gputime.capture.stream import HeadlessStream, Stream
from gputime.record.seal.drafts import sealing
from gputime.record.seal.origins import Origins
from gputime.record.seal.process import seal_process, unreadable_process
from gputime.record.seal.ranges import Ranges
from gputime.record.seal.samples import seal_counter_samples, seal_readings
from gputime.record.strangers import is_being_written

_SAMPLERS = {framing.NVML: seal_readings, framing.AMDGPU: seal_readings, framing.PM: seal_counter_samples}


def unsealed(streams: Path) -> list[Path]:
    return [path for path in sorted(streams.glob(f"*{framing.SUFFIX}")) if not path.with_suffix("").exists()]


def seal_in_place(database: duckdb.DuckDBPyConnection, streams: Path, recording: Recording) -> None:
    """A stream stays as it is if its process still writes to it, or if the disk has no room."""

    def seal_one(path: Path) -> None:
        with contextlib.suppress(OSError, duckdb.IOException), database.cursor() as own:
            seal(own, path, streams, recording)
            path.unlink()

    ended = [path for path in unsealed(streams) if not is_being_written(path)]
    # The samplers' streams are small, and go meanwhile. Two large ones at once would double the memory.
    with ThreadPoolExecutor(1) as beside:
        samples = beside.map(seal_one, [path for path in ended if framing.is_of_a_sampler(path)])
        for path in ended:
            if framing.kind_of(path) in framing.APIS:
                seal_one(path)
        list(samples)
    # A process's work is sealed with its ranges at hand.
    waiting = {framing.pid_of(path) for path in unsealed(streams) if framing.kind_of(path) in framing.APIS}
    for path in ended:
        if framing.kind_of(path) == framing.RANGES and framing.pid_of(path) not in waiting:
            seal_one(path)


def _ranges_beside(path: Path, recording: Recording) -> Ranges | None:
    """Ids are reused, and kept across exec: so of several, those that began nearest in time."""

    def distance(other: Path) -> int:
        return abs(int(other.stem.split("-")[2]) - int(path.stem.split("-")[2]))

    found = min(
        path.parent.glob(f"{framing.RANGES}-{framing.pid_of(path)}-*{framing.SUFFIX}"),
        key=distance,
        default=None,
    )
    if found:
        with contextlib.suppress(HeadlessStream), found.open("rb") as file:
            return Ranges.of_stream(Stream(file), recording.start_monotonic_ns)
    return None


def seal_excerpt(
    database: duckdb.DuckDBPyConnection, stream: Stream, sealed: Path, recording: Recording
) -> None:
    """For a stream of work that is open already. It gets no ranges."""
    with sealing(database, sealed) as (writer, description):
        origins = Origins(stream, writer, None, False)
        folder.write_json(description, seal_process(sealed.name, stream, writer, recording, origins))


def seal(database: duckdb.DuckDBPyConnection, path: Path, parent: Path, recording: Recording) -> Path:
    """Writes the stream's tables into a new folder of its name under `parent`."""
    with sealing(database, parent / path.stem) as (writer, description), path.open("rb") as file:
        try:
            stream = Stream(file)
        except HeadlessStream:
            if framing.kind_of(path) in framing.APIS:
                folder.write_json(description, unreadable_process(path.stem))
            return parent / path.stem
        if stream.api in _SAMPLERS:
            _SAMPLERS[stream.api](stream, writer, recording.start_monotonic_ns)
        elif stream.api == framing.RANGES:
            Ranges.of_stream(stream, recording.start_monotonic_ns).write(writer)
        else:
            origins = Origins(
                stream, writer, _ranges_beside(path, recording), reads_binaries=parent == path.parent
            )
            folder.write_json(description, seal_process(path.stem, stream, writer, recording, origins))
    return parent / path.stem
