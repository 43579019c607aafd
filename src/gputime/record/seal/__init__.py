"""Turns streams into tables. Sealing can be repeated or interrupted: each stream ends in one rename."""

import contextlib
import errno
import os
import shutil
import tempfile
from pathlib import Path

import duckdb
import numpy as np

from gputime.capture import folder, framing
from gputime.capture.parquet import NULL, Labels, TableWriter
from gputime.capture.stream import HeadlessStream, Stream
from gputime.record import sampler
from gputime.record.seal.process import seal_process, unreadable_process


def unsealed(recording: Path) -> list[Path]:
    return [
        path for path in sorted(recording.glob(f"*{framing.SUFFIX}")) if not path.with_suffix("").exists()
    ]


def seal_in_place(database: duckdb.DuckDBPyConnection, recording: Path, start_monotonic_ns: int) -> None:
    """A stream stays as it is if its process still writes to it, or if the disk has no room."""
    for path in unsealed(recording):
        if not _is_being_written(path):
            with contextlib.suppress(OSError, duckdb.IOException):
                seal(database, path, recording, start_monotonic_ns)
                path.unlink()


def _is_being_written(path: Path) -> bool:
    pid = int(path.stem.split("-")[1])
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except OSError as error:
        return error.errno not in (errno.ENOENT, errno.ESRCH)
    return pid != os.getpid() and state != b"Z"


def seal(database: duckdb.DuckDBPyConnection, path: Path, parent: Path, start_monotonic_ns: int) -> Path:
    """Writes the stream's tables into a new folder of its name under `parent`."""
    draft = Path(tempfile.mkdtemp(prefix=".sealing-", dir=parent))
    try:
        writer = TableWriter(database, draft, path.stem)
        with path.open("rb") as file:
            try:
                stream = Stream(file)
            except HeadlessStream:
                if not path.stem.startswith(sampler.API):
                    folder.write_json(draft / folder.PROCESS, unreadable_process(path.stem))
            else:
                if stream.api == sampler.API:
                    _seal_samples(stream, writer, start_monotonic_ns)
                else:
                    folder.write_json(
                        draft / folder.PROCESS, seal_process(path.stem, stream, writer, start_monotonic_ns)
                    )
        folder.list_files(draft)
        return draft.rename(parent / path.stem)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _seal_samples(stream: Stream, writer: TableWriter, start_monotonic_ns: int) -> None:
    for rows in stream.batches("Sample"):
        percent, milliwatts = rows["utilisation_percent"], rows["power_mw"]
        writer.write(
            "samples",
            {
                "time_ns": rows["time_ns"] - start_monotonic_ns,
                "device": Labels(rows["uuid"], stream.strings),
                "utilisation": np.where(percent < 0, NULL, percent / 100),
                "power_w": np.where(milliwatts < 0, NULL, milliwatts / 1000),
                **{name: rows[name] for name in ("memory_bytes", "sm_clock_mhz", "memory_clock_mhz")},
            },
        )
