"""Opens a capture, sealed or not."""

import contextlib
import importlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from gputime.capture import folder, parquet
from gputime.capture.schema import DEPTHS, Recording
from gputime.capture.store import Store, read_recording
from gputime.errors import GputimeError
from gputime.record import seal

_connected: list[duckdb.DuckDBPyConnection] = []


def get_ready() -> None:
    """Does ahead, for the next `opened`, what needs no capture."""
    importlib.import_module("numpy.ma")  # NumPy's own functions import it when they first run
    _connected.append(parquet.connect())


def _store(
    stack: contextlib.ExitStack, database: duckdb.DuckDBPyConnection, streams: Path, recording: Recording
) -> Store:
    sealed = [path for path in sorted(streams.glob("[!.]*")) if path.is_dir() and path.name != folder.CODE]
    if waiting := seal.unsealed(streams):
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gputime-")))
        sealed += [seal.seal(database, path, scratch, recording) for path in waiting]
    if missing := set(recording.streams) - {path.name for path in sealed}:
        raise ValueError(f"{min(missing)} is missing")
    return Store(database, recording, sealed, streams / folder.CODE)


def _runs(capture: Path, just_recorded: Sequence[Recording]) -> list[tuple[Path, Recording]]:
    """What was just recorded is fuller than its file if the disk had no room."""
    fresh = {recording.depth: recording for recording in just_recorded}
    runs = [(path, read_recording(path / folder.RECORDING)) for path in folder.recording_folders(capture)]
    if len({recording.depth for _, recording in runs}) < len(runs):
        raise ValueError(f"it holds {len(runs)} recordings, of which two are of one depth")
    runs.sort(key=lambda run: DEPTHS.index(run[1].depth))
    return [(path, fresh.get(recording.depth, recording)) for path, recording in runs]


@contextlib.contextmanager
def opened(capture: Path, just_recorded: Sequence[Recording] = ()) -> Iterator[Store]:
    """Gives the first run. Leaves the capture untouched, unless this process has just recorded it.

    What goes wrong while the store is in use is put down to the capture too: its files are read late.
    """
    with contextlib.ExitStack() as stack:
        try:
            runs, stores = _runs(capture, just_recorded), list[Store]()
            database = stack.enter_context(_connected.pop() if _connected else parquet.connect())
            for streams, recording in runs:
                if stores:  # each later run has a schema of its own
                    database = stack.enter_context(database.cursor())
                    database.execute(f"CREATE SCHEMA {recording.depth}; USE {recording.depth}")
                if just_recorded:
                    seal.seal_in_place(database, streams, recording)
                stores.append(_store(stack, database, streams, recording))
                if just_recorded and stores[-1].code.is_dir() and not seal.unsealed(streams):
                    from gputime.record.seal.code import keep_code

                    keep_code(stores[-1])
            stores[0].runs = {store.recording.depth: store for store in stores}
            yield stores[0]
        except (duckdb.Error, ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            if "No space left" in cause:
                raise GputimeError(
                    f"{capture} cannot be read, as the temporary folder is full. Set TMPDIR to one with room."
                ) from error
            raise GputimeError(
                f"{capture} is damaged ({cause}). Copy it again, or record it anew."
            ) from error
