"""A sealed folder appears whole, in one rename."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb

from gputime.capture import folder
from gputime.capture.parquet import TableWriter


@contextlib.contextmanager
def sealing(database: duckdb.DuckDBPyConnection, sealed: Path) -> Iterator[tuple[TableWriter, Path]]:
    """Gives the writer of its tables, and the path for its description."""
    draft = Path(tempfile.mkdtemp(prefix=".sealing-", dir=sealed.parent))
    try:
        with TableWriter(database, draft, sealed.name) as writer:
            yield writer, draft / folder.PROCESS
        folder.list_files(draft)
        draft.rename(sealed)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
