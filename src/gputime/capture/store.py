"""An opened capture: its descriptions, and its tables as SQL views."""

import copy
import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from gputime.capture import folder
from gputime.capture.parquet import quoted_path
from gputime.capture.schema import (
    COUNTERS,
    HOTSPOTS,
    INSTRUCTIONS,
    TABLES,
    Context,
    CpuCycles,
    Device,
    Error,
    Process,
    Recording,
)
from gputime.capture.stretches import Times

_DERIVED = {"copies": ", bytes * 1e9 / nullif(gpu_ns, 0) AS bytes_per_s"}
_KERNELS = """
    CREATE VIEW kernels AS
    SELECT full_name AS name, start_ns, gpu_ns, cpu_ns, shapes.* EXCLUDE (full_name, shape, process),
           static_shared_bytes + dynamic_shared_bytes AS shared_bytes, stream, call, process,
           {alone} AS alone, range_id, caller_id
    FROM launches JOIN shapes USING (process, shape)
"""


def read_recording(path: Path) -> Recording:
    fields = dict(folder.read_json(path))
    cycles = fields.get("cpu_cycles")
    return Recording(**{**fields, "cpu_cycles": cycles and CpuCycles(**cycles)})


def read_process(path: Path) -> Process:
    fields = folder.read_json(path)
    fields["devices"] = [Device(**device) for device in fields["devices"]]
    fields["errors"] = [Error(**error) for error in fields["errors"]]
    fields["contexts"] = [Context(**context) for context in fields.get("contexts", [])]
    return Process(**fields)


class Store:
    """One run."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        recording: Recording,
        sealed: Sequence[Path],
        code: Path,
        older: bool = False,
    ) -> None:
        """`sealed` has one folder for each stream of the recording. An `older` format lacks columns."""
        self._older = older
        self.database = database
        self.code = code
        self.runs = {recording.depth: self}  # for the first run, all of the capture's
        self.recording = recording
        self.stretch: tuple[int, int] | None = None  # the times that the tables have been narrowed to
        self._conditions: dict[str, list[str]] = {}
        self._files = [file for path in sealed for file in folder.listed_files(path)]
        self.processes = [read_process(file) for file in self._files if file.name == folder.PROCESS]
        self.devices = {device.key: device for process in self.processes for device in process.devices}
        views = [f"CREATE VIEW {table} AS {self._view(table)}" for table in TABLES]
        alone = "(process, call) IN (SELECT process, call FROM measured)" if self.ran_alone else "false"
        database.execute(";".join([*views, _KERNELS.format(alone=alone)]))

    @property
    def ran_alone(self) -> bool:
        """Whether launches were made to run alone for their counters."""
        return self.recording.depth == COUNTERS and self.has("measured")

    @property
    def end_ns(self) -> int:
        """Of the program, or of a process that outlived it."""
        return max([self.recording.wall_ns or 0, *(process.end_ns for process in self.processes)])

    @property
    def has_code(self) -> bool:
        return bool(self.runs.keys() & {INSTRUCTIONS, HOTSPOTS})

    def lacks(self, what: str) -> bool:
        return any(what in process.untraced for process in self.processes)

    @property
    def remarks(self) -> list[str]:
        return list(dict.fromkeys(remark for process in self.processes for remark in process.remarks))

    def for_another_thread(self) -> "Store":
        """It sees the same views, but no temporary table."""
        other = copy.copy(self)
        other.database = self.database.cursor()
        return other

    def has(self, table: str) -> bool:
        return bool(self._files_of(table))

    def _files_of(self, table: str) -> list[Path]:
        return [file for file in self._files if file.name.startswith(f"{table}-")]

    def _view(self, table: str) -> str:
        return f"SELECT *{_DERIVED.get(table, '')} FROM ({self._select(table)})"

    def _select(self, table: str) -> str:
        columns = {**TABLES[table], "process": "VARCHAR"}
        nulls = ", ".join(f'NULL::{sql_type.rstrip("?")} AS "{name}"' for name, sql_type in columns.items())
        empty = f"SELECT {nulls} WHERE false"
        if not (files := self._files_of(table)):
            return empty
        paths = ", ".join(quoted_path(glob.escape(str(file))) for file in files)
        stored = f"FROM read_parquet([{paths}], hive_partitioning = false, union_by_name = {self._older})"
        return f"{empty} UNION ALL BY NAME {stored}" if self._older else stored

    def narrow(self, table: str, condition: str) -> None:
        """From now on, the table has only these rows."""
        self._conditions.setdefault(table, []).append(f"({condition})")
        conditions = " AND ".join(self._conditions[table])
        self.database.execute(f"CREATE OR REPLACE VIEW {table} AS {self._view(table)} WHERE {conditions}")

    def count(self, table: str) -> int:
        return int(self.rows(f"SELECT count(*) FROM {table}")[0][0])

    def tallied_functions(self) -> dict[int, set[str]]:
        """By cubin."""
        return {
            cubin: set(names)
            for cubin, names in self.rows(
                "SELECT cubin, list(DISTINCT function) FROM tallies WHERE function NOT NULL GROUP BY cubin"
            )
        }

    def rows(self, query: str, **parameters: Any) -> list[tuple[Any, ...]]:
        return self.database.execute(query, parameters).fetchall()

    def intervals(self, source: str, length: str, **parameters: str) -> tuple[Times, Times]:
        """The starts and stops of the rows that `source` selects, cut to the stretch."""
        start, stop = "start_ns", f"start_ns + {length}"
        if self.stretch:
            start, stop = (
                f"least(greatest({time}, {self.stretch[0]}), {self.stretch[1]})" for time in (start, stop)
            )
        query = f"SELECT {start} AS start, {stop} AS stop FROM {source}"
        found = self.database.execute(query, parameters).fetchnumpy()
        return np.asarray(found["start"], np.int64), np.asarray(found["stop"], np.int64)

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        return self.database.sql(query)
