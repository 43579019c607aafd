"""Columns in NumPy, out to Parquet files."""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from gputime.capture.schema import TABLES
from gputime.errors import GputimeError

# Stands for null in a column that may be null.
NULL = -1
_MOST_THREADS = 4

# Times rise in small steps, so they are smallest as deltas, which DuckDB picks only where a dictionary
# would pass this limit.
_OPTIONS = (
    "FORMAT parquet, PARQUET_VERSION v2, COMPRESSION zstd, COMPRESSION_LEVEL 1, DICTIONARY_SIZE_LIMIT 500"
)


def distinct(numbers: NDArray[Any]) -> tuple[list[int], NDArray[np.intp]]:
    """Those that occur, and each one's position among them. For small numbers, it beats a sort."""
    used = np.zeros(int(numbers.max(initial=0)) + 1, bool)
    used[numbers] = True
    return np.flatnonzero(used).tolist(), (np.cumsum(used) - 1)[numbers]


@dataclass
class Labels:
    """A text column, as positions in a list. An empty text is null."""

    positions: NDArray[Any]
    texts: Sequence[str]

    def compact(self) -> tuple[list[str], NDArray[np.intp]]:
        """The texts that are used, and each row's position among them."""
        used, positions = distinct(self.positions)
        return [self.texts[position] for position in used], positions

    def is_one_of(self, wanted: Container[str]) -> NDArray[np.bool_]:
        return np.take([text in wanted for text in self.texts], self.positions)


Columns = Mapping[str, "NDArray[Any] | Labels"]


def usable_threads() -> int:
    """DuckDB counts the machine's cores, not those we may use, and each thread takes memory."""
    return min(len(os.sched_getaffinity(0)), _MOST_THREADS)


def connect(threads: int | None = None) -> duckdb.DuckDBPyConnection:
    """A database in memory that fetches no extensions and spills nothing into the working folder."""
    threads = threads or usable_threads()
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": "", "threads": threads}
    )
    # In Jupyter without ipywidgets it has no such bar, and refuses even to turn it off.
    with contextlib.suppress(duckdb.InvalidInputException):
        database.execute("SET enable_progress_bar = false")
    return database


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quoted_path(path: Path | str) -> str:
    try:
        str(path).encode()
    except UnicodeEncodeError as error:
        raise GputimeError(
            f"DuckDB cannot open {path}, which is not UTF-8. Rename it, or go there and give a relative path."
        ) from error
    return quoted(str(path))


class TableWriter:
    """Writes one process's tables into a folder, a file for each batch, while the next is made."""

    def __init__(self, database: duckdb.DuckDBPyConnection, folder: Path, process: str) -> None:
        self._database = database
        self._folder = folder
        self._process = process
        self._parts: dict[str, Iterator[int]] = defaultdict(itertools.count)
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> "TableWriter":
        return self

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self._wait()

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def write(self, table: str, columns: Columns) -> None:
        """The columns must not change afterwards. One that is left out is null."""
        arrays, texts, selected = {}, {}, []
        for name, sql_type in TABLES[table].items():
            if (column := columns.get(name)) is None:
                value = "NULL"
            elif isinstance(column, Labels):
                used, arrays[name] = column.compact()
                texts[name] = [text or None for text in used]
                value = f'(${name}::VARCHAR[])["{name}" + 1]'
            else:
                arrays[name] = np.ascontiguousarray(column)
                value = f'nullif("{name}", {NULL})' if sql_type.endswith("?") else f'"{name}"'
            selected.append(f'{value}::{sql_type.rstrip("?")} AS "{name}"')
        if len(next(iter(arrays.values()))) == 0:
            return
        query = f"SELECT {', '.join(selected)}, {quoted(self._process)} AS process FROM batch"
        self._wait()
        self._writing = self._thread.submit(self._copy, query, arrays, texts, self._next_file(table))

    def write_query(self, table: str, query: str) -> None:
        """The same for the rows of a query."""
        self._wait()
        rows = self._database.sql(query)
        if rows.limit(1).fetchall():
            selected = ", ".join(
                f'{identifier(name) if name in rows.columns else "NULL"}::{sql_type.rstrip("?")} AS "{name}"'
                for name, sql_type in TABLES[table].items()
            )
            self._save(
                f"SELECT {selected}, {quoted(self._process)} AS process FROM ({query})",
                {},
                self._next_file(table),
            )

    def _next_file(self, table: str) -> Path:
        return self._folder / f"{table}-{next(self._parts[table]):04}.parquet"

    def _save(self, query: str, texts: object, path: Path) -> None:
        self._database.execute(f"COPY ({query}) TO {quoted_path(path)} ({_OPTIONS})", texts)
        path.chmod(0o600)

    def _copy(self, query: str, arrays: object, texts: object, path: Path) -> None:
        self._database.register("batch", arrays)
        self._save(query, texts, path)
        self._database.unregister("batch")
