"""An opened capture: its descriptions, and its tables as SQL views."""

import copy
import glob
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from gputime.capture import folder
from gputime.capture.members import Member, align, ambiguous_devices, joined, place
from gputime.capture.parquet import quoted, quoted_path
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
_MOMENTS = ("start_ns", "end_ns", "time_ns")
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
        members: Sequence[Member],
        older: bool = False,
        ambiguous: Sequence[str] | None = None,
    ) -> None:
        """An `older` format lacks columns. An `ambiguous` device's key gains its host's name."""
        self._older = older
        self.database, self.members = database, members
        align(members)
        self.recording = joined(members)
        self.runs = {self.recording.depth: self}  # for the first run, all of the capture's
        self.stretch: tuple[int, int] | None = None  # the times that the tables have been narrowed to
        self._conditions: dict[str, list[str]] = {}
        self._files: dict[str, list[tuple[Path, Member]]] = defaultdict(list)
        for member in members:
            for file in (file for path in member.sealed for file in folder.listed_files(path)):
                self._files[file.name.partition("-")[0]].append((file, member))
                if file.name == folder.PROCESS:
                    member.processes.append(place(read_process(file), member))
        self.processes = [process for member in members for process in member.processes]
        self.ambiguous = ambiguous_devices(members) if ambiguous is None else ambiguous
        self.devices: dict[str, Device] = {}
        self.hosts: dict[str, str] = {}  # by device
        for member in members:
            self._add_devices(member)
        views = [f"CREATE VIEW {table} AS {self._view(table)}" for table in TABLES]
        alone = "(process, call) IN (SELECT process, call FROM measured)" if self.ran_alone else "false"
        database.execute(";".join([*views, _KERNELS.format(alone=alone)]))

    def _add_devices(self, member: Member) -> None:
        host = member.recording.host

        def own(key: str) -> str:
            return f"{host} {key}" if key in self.ambiguous else key

        member.devices.update(map(own, member.recording.sampled))
        for process in member.processes:
            for device in process.devices:
                device.key = own(device.key)
                self.devices[device.key], self.hosts[device.key] = device, host
                member.devices.add(device.key)
            for context in process.contexts:
                context.device = own(context.device)

    def users_of(self, device: str) -> list[Process]:
        return [process for process in self.processes if any(one.key == device for one in process.devices)]

    def code_of(self, cubin: int) -> Path:
        """The folder that has it."""
        folders = [member.streams / folder.CODE for member in self.members]
        return next((path for path in folders if any(path.glob(f"{cubin}.*"))), folders[0])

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
        return table in self._files

    def _moved(self, table: str, members: Sequence[Member]) -> str:
        """SQL for the columns, on the run's axis and with its keys of devices."""
        changes = []
        if any(shifts := [int(member.shift_ns) for member in members]):
            shift = f"({shifts}::BIGINT[])[file_index::INTEGER + 1]"
            changes += [f"{name} + {shift} AS {name}" for name in _MOMENTS if name in TABLES[table]]
        if self.ambiguous and "device" in TABLES[table]:
            hosts = ", ".join(quoted(f"{member.recording.host} ") for member in members)
            keys = ", ".join(map(quoted, self.ambiguous))
            changes.append(
                f"if(device IN ({keys}), [{hosts}][file_index::INTEGER + 1], '') || device AS device"
            )
        return f"* REPLACE ({', '.join(changes)})" if changes else "*"

    def near(self, device: str, table: str) -> str:
        """SQL for the table, without the files of ranks that never used the device."""
        if len(self.members) == 1 or table in self._conditions:
            return table
        files = [(file, member) for file, member in self._files.get(table, ()) if device in member.devices]
        return f"({self._select(table, files)})"

    def _view(self, table: str) -> str:
        return f"SELECT *{_DERIVED.get(table, '')} FROM ({self._select(table, self._files.get(table, ()))})"

    def _select(self, table: str, files: Sequence[tuple[Path, Member]]) -> str:
        columns = {**TABLES[table], "process": "VARCHAR"}
        nulls = ", ".join(f'NULL::{sql_type.rstrip("?")} AS "{name}"' for name, sql_type in columns.items())
        empty = f"SELECT {nulls} WHERE false"
        if not files:
            return empty
        paths = ", ".join(quoted_path(glob.escape(str(file))) for file, _ in files)
        options = f"hive_partitioning = false, union_by_name = {self._older}"
        moved = self._moved(table, [member for _, member in files])
        stored = f"SELECT {moved} FROM read_parquet([{paths}], {options})"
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
