"""What the readers have in common: tables in DuckDB, with times on rocprofv3's clock."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb

from gputime.capture.schema import Device
from gputime.capture.tables import table_from

_BATCH_ROWS = 50_000
_TIMES = {"start": "BIGINT", "stop": "BIGINT"}
# Each also has the column `source`. `call` is the correlation id, and `agent` a key of Source.agents.
TABLES = {
    "dispatches": {
        **dict.fromkeys(("dispatch", "call", "stream"), "BIGINT"),
        **dict.fromkeys(("agent", "name", "symbol"), "VARCHAR"),
        **_TIMES,
        **{f"{part}_{axis}": "BIGINT" for part in ("threads", "block") for axis in "xyz"},
        **dict.fromkeys(("vgprs", "agprs", "sgprs", "static_lds", "dynamic_lds", "scratch"), "INTEGER"),
    },
    # A counter's instances are summed. `turn` tells the passes of one source apart.
    "counts": {"dispatch": "BIGINT", "turn": "BIGINT", "name": "VARCHAR", "value": "DOUBLE"},
    "transfers": {
        **dict.fromkeys(("call", "stream", "bytes"), "BIGINT"),
        **dict.fromkeys(("direction", "from_agent", "to_agent"), "VARCHAR"),
        **_TIMES,
    },
    "host_calls": {"call": "BIGINT", "thread": "BIGINT", "name": "VARCHAR", **_TIMES},
    "markers": {"thread": "BIGINT", "name": "VARCHAR", **_TIMES},
    "memory": {"agent": "VARCHAR", "address": "VARCHAR", "bytes": "BIGINT", "frees": "BOOLEAN", **_TIMES},
}


@dataclass
class Source:
    """One process of one run."""

    number: int
    pid: int = 0
    host: str | None = None
    program: str | None = None
    agents: dict[str, Device] = field(default_factory=dict)  # the GPUs
    has_dynamic_lds: bool = True


class Staging:
    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        """The connection is to be its own, as it fills it with temporary tables."""
        self.database, self.sources = database, list[Source]()
        for table, columns in TABLES.items():
            described = ", ".join(f"{name} {kind}" for name, kind in columns.items())
            database.execute(f"CREATE TEMP TABLE {table} (source INTEGER, {described})")

    def rows(self, query: str, **parameters: Any) -> list[tuple[Any, ...]]:
        return self.database.execute(query, parameters).fetchall()

    def new_source(self) -> Source:
        self.sources.append(Source(len(self.sources)))
        return self.sources[-1]

    def add_query(self, table: str, source: Source, query: str) -> None:
        """A column that the query lacks is null."""
        self.database.execute(
            f"INSERT INTO {table} BY NAME SELECT {source.number} AS source, * FROM ({query})"
        )

    def add_rows(self, table: str, source: Source, rows: Iterable[Sequence[Any]]) -> None:
        """Each has the table's columns, in order."""
        remaining = iter(rows)
        batches = iter(lambda: list(itertools.islice(remaining, _BATCH_ROWS)), [])
        columns = (dict(zip(TABLES[table], zip(*batch, strict=True), strict=True)) for batch in batches)
        table_from(self.database, "added", TABLES[table], columns)
        self.add_query(table, source, "FROM added")

    def has(self, table: str, source: Source) -> bool:
        return bool(self.rows(f"FROM {table} WHERE source = {source.number} LIMIT 1"))
