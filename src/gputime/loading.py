"""Opens a capture, sealed or not."""

import contextlib
import importlib
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import duckdb

from gputime.capture import folder, parquet
from gputime.capture.members import Member
from gputime.capture.schema import DEPTHS, FORMAT_VERSION, Recording
from gputime.capture.store import Store, read_recording
from gputime.errors import GputimeError
from gputime.record import seal

Run = Sequence[tuple[Path, Recording]]  # each recorder's folder and recording
Scratch = Callable[[], Path]
Opened = contextlib.AbstractContextManager[Store]

_connected: list[duckdb.DuckDBPyConnection] = []
_of_a_thread = threading.local()


def get_ready() -> None:
    """Does ahead, for the next `opened`, what needs no capture."""
    importlib.import_module("numpy.ma")  # NumPy's own functions import it when they first run
    _connected.append(parquet.connect())


def _sealed_in(streams: Path) -> list[Path]:
    others = (folder.CODE, folder.ROCPROF)
    return [path for path in sorted(streams.glob("[!.]*")) if path.is_dir() and path.name not in others]


def _seal_in_place(database: duckdb.DuckDBPyConnection, streams: Path, recording: Recording) -> None:
    seal.seal_in_place(database, streams, recording)
    if (streams / folder.ROCPROF).is_dir() and not seal.unsealed(streams):
        from gputime.rocprof import captures

        captures.seal_in_place(streams, recording, _sealed_in(streams))


def _member(
    database: duckdb.DuckDBPyConnection, streams: Path, recording: Recording, scratch: Scratch
) -> Member:
    sealed = _sealed_in(streams)
    if waiting := seal.unsealed(streams):
        parent = scratch()
        sealed += [seal.seal(database, path, parent, recording) for path in waiting]
    if (streams / folder.ROCPROF).is_dir():
        from gputime.rocprof.captures import seal_recorded

        sealed = seal_recorded(streams, recording, sealed, scratch())
    if missing := set(recording.streams) - {path.name for path in sealed}:
        raise ValueError(f"{min(missing)} is missing")
    return Member(streams, recording, sealed)


def _store(
    database: duckdb.DuckDBPyConnection,
    run: Run,
    scratch: Scratch,
    is_new: bool = False,
    ambiguous: Sequence[str] | None = None,
) -> Store:
    """A new run is of one recorder, and is sealed where it lies."""
    streams, recording = run[0]
    if is_new:
        _seal_in_place(database, streams, recording)
    members = [_member(database, *recorder, scratch) for recorder in run]
    store = Store(database, members, folder.version_of(streams.parent) != FORMAT_VERSION, ambiguous)
    if is_new and (streams / folder.CODE).is_dir() and not seal.unsealed(streams):
        from gputime.record.seal.code import keep_code

        keep_code(store, streams / folder.CODE)
    return store


def _as_captures(paths: Sequence[Path], scratch: Scratch) -> Sequence[Path]:
    """The files of AMD's profilers are converted each time."""
    if any((path / folder.MANIFEST).exists() for path in paths):
        return paths
    from gputime.rocprof import captures, finding

    if unknown := [path for path in paths if not finding.is_readable(path)]:
        return unknown
    captures.import_files(paths, capture := scratch())
    return [capture]


def _runs(captures: Sequence[Path], just_recorded: Sequence[Recording]) -> list[Run]:
    """What was just recorded is fuller than its file if the disk had no room."""
    fresh = {recording.depth: recording for recording in just_recorded}
    # A folder that was copied twice counts once.
    paths = {path.name: path for capture in captures for path in folder.recording_folders(capture)}
    jobs = {folder.job_of(capture) for capture in captures}
    if len(captures) > 1 and (None in jobs or len(jobs) > 1):
        raise GputimeError(
            "These captures are not the parts of one job. Give one at a time, "
            "or compare two with gputime diff."
        )
    recorders = [(path, read_recording(path / folder.RECORDING)) for path in paths.values()]
    if None not in jobs:
        return [sorted(recorders, key=lambda one: (one[1].rank or 0, one[1].host))]
    if len({recording.depth for _, recording in recorders}) < len(recorders):
        raise ValueError(f"it holds {len(recorders)} recordings, of which two are of one depth")
    recorders.sort(key=lambda one: DEPTHS.index(one[1].depth))
    return [[(path, fresh.get(recording.depth, recording))] for path, recording in recorders]


def _database() -> duckdb.DuckDBPyConnection:
    return _connected.pop() if _connected else parquet.connect()


def open_store(captures: Sequence[Path], just_recorded: Sequence[Recording], scratch: Scratch) -> Store:
    """Gives the first run. Leaves the capture untouched, unless it has just been recorded.

    Several captures are the parts of one job. `scratch` makes a temporary folder that outlasts the store.
    """
    runs, stores, database = _runs(_as_captures(captures, scratch), just_recorded), list[Store](), _database()
    for run in runs:
        if stores:  # each later run has a schema of its own
            database, depth = database.cursor(), run[0][1].depth
            database.execute(f"CREATE SCHEMA {depth}; USE {depth}")
        stores.append(_store(database, run, scratch, bool(just_recorded)))
    stores[0].runs = {store.recording.depth: store for store in stores}
    return stores[0]


@contextlib.contextmanager
def blamed_on(capture: Path | str) -> Iterator[None]:
    """Around the use of a store too, as its files are read late."""
    try:
        yield
    except (duckdb.Error, ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        if "No space left" in cause:
            raise GputimeError(
                f"{capture} cannot be read, as the temporary folder is full. Set TMPDIR to one with room."
            ) from error
        raise GputimeError(f"{capture} is damaged ({cause}). Copy it again, or record it anew.") from error


@contextlib.contextmanager
def _held(name: Path, make: Callable[[Scratch], Store]) -> Iterator[Store]:
    with contextlib.ExitStack() as stack, blamed_on(name):
        store = make(lambda: Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gputime-"))))
        with store.database:
            yield store


def opened(capture: Path, just_recorded: Sequence[Recording] = (), more: Sequence[Path] = ()) -> Opened:
    return _held(capture, lambda scratch: open_store([capture, *more], just_recorded, scratch))


def opened_member(streams: Path, recording: Recording) -> Opened:
    """One rank of a job, which it has just recorded."""
    return _held(streams, lambda scratch: _store(_database(), [(streams, recording)], scratch, is_new=True))


@contextlib.contextmanager
def opened_part(run: Run, ambiguous: Sequence[str]) -> Iterator[Store]:
    """Some of a job's ranks, on one core. A thread keeps its database, whose start is a tenth of the work."""
    if not hasattr(_of_a_thread, "database"):
        _of_a_thread.database = parquet.connect(1)
    own = _of_a_thread.database.cursor()
    own.execute("DROP SCHEMA IF EXISTS part CASCADE; CREATE SCHEMA part; USE part")
    with _held(run[0][0].parent, lambda scratch: _store(own, run, scratch, False, ambiguous)) as store:
        yield store
