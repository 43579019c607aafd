"""Puts results that were made in Python into DuckDB, which takes long lists far faster from a file."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import duckdb

from gputime.capture.parquet import identifier, quoted_path


def table_from(
    database: duckdb.DuckDBPyConnection,
    name: str,
    types: Mapping[str, str],
    batches: Iterable[Mapping[str, Sequence[Any]]],
) -> duckdb.DuckDBPyRelation:
    """A batch holds lists of equal length. A column that it lacks is null."""
    with tempfile.NamedTemporaryFile("w", prefix="gputime-") as file:
        largest = 1 << 20
        for batch in batches:
            line = json.dumps({f"c{number}": batch.get(column) for number, column in enumerate(types)})
            largest = max(largest, file.write(line + "\n"))
        file.flush()
        lists = ", ".join(f"c{number}: '{kind}[]'" for number, kind in enumerate(types.values()))
        columns = ", ".join(
            f"unnest(c{number}) AS {identifier(column)}" for number, column in enumerate(types)
        )
        options = f"columns = {{{lists}}}, format = 'newline_delimited', maximum_object_size = {2 * largest}"
        source = f"read_json({quoted_path(file.name)}, {options})"
        database.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT {columns} FROM {source}")
    return database.sql(f"FROM {name}")
