"""Opens a capture, sealed or not."""

import contextlib
import importlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import duckdb

from gputime.capture import folder, parquet
from gputime.capture.schema import DEPTHS, FORMAT_VERSION, Recording
from gputime.capture.store import Store, read_recording
from gputime.errors import GputimeError
from gputime.record import seal

_connected: list[duckdb.DuckDBPyConnection] = []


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


def _store(
    database: duckdb.DuckDBPyConnection, streams: Path, recording: Recording, scratch: Callable[[], Path]
) -> Store:
    sealed = _sealed_in(streams)
    if waiting := seal.unsealed(streams):
        parent = scratch()
        sealed += [seal.seal(database, path, parent, recording) for path in waiting]
    if (streams / folder.ROCPROF).is_dir():
        from gputime.rocprof.captures import seal_recorded

        sealed = seal_recorded(streams, recording, sealed, scratch())
    if missing := set(recording.streams) - {path.name for path in sealed}:
        raise ValueError(f"{min(missing)} is missing")
    older = folder.version_of(streams.parent) != FORMAT_VERSION
    return Store(database, recording, sealed, streams / folder.CODE, older)


def _as_a_capture(path: Path, scratch: Callable[[], Path]) -> Path:
    """The files of AMD's profilers are converted each time."""
    if (path / folder.MANIFEST).exists():
        return path
    from gputime.rocprof import captures, finding

    if not finding.is_readable(path):
        return path
    captures.import_files([path], capture := scratch())
    return capture


def _runs(capture: Path, just_recorded: Sequence[Recording]) -> list[tuple[Path, Recording]]:
    """What was just recorded is fuller than its file if the disk had no room."""
    fresh = {recording.depth: recording for recording in just_recorded}
    runs = [(path, read_recording(path / folder.RECORDING)) for path in folder.recording_folders(capture)]
    if len({recording.depth for _, recording in runs}) < len(runs):
        raise ValueError(f"it holds {len(runs)} recordings, of which two are of one depth")
    runs.sort(key=lambda run: DEPTHS.index(run[1].depth))
    return [(path, fresh.get(recording.depth, recording)) for path, recording in runs]


def open_store(capture: Path, just_recorded: Sequence[Recording], scratch: Callable[[], Path]) -> Store:
    """Gives the first run. Leaves the capture untouched, unless it has just been recorded.

    `scratch` makes a temporary folder that outlasts the store.
    """
    runs, stores = _runs(_as_a_capture(capture, scratch), just_recorded), list[Store]()
    database = _connected.pop() if _connected else parquet.connect()
    for streams, recording in runs:
        if stores:  # each later run has a schema of its own
            database = database.cursor()
            database.execute(f"CREATE SCHEMA {recording.depth}; USE {recording.depth}")
        if just_recorded:
            _seal_in_place(database, streams, recording)
        stores.append(_store(database, streams, recording, scratch))
        if just_recorded and stores[-1].code.is_dir() and not seal.unsealed(streams):
            from gputime.record.seal.code import keep_code

            keep_code(stores[-1])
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
def opened(capture: Path, just_recorded: Sequence[Recording] = ()) -> Iterator[Store]:
    with contextlib.ExitStack() as stack, blamed_on(capture):
        store = open_store(
            capture,
            just_recorded,
            lambda: Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gputime-"))),
        )
        with store.database:
            yield store
