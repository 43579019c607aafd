"""An inspection as a table: a row for each function, and a column for each block size, class and opcode."""

import itertools
from collections.abc import Iterator
from typing import Any

import duckdb

from gputime.analysis.inspected import Inspected
from gputime.analysis.inspection import Inspection
from gputime.capture.tables import table_from

_BATCH_ROWS = 128
_SQL_TYPES = {str: "VARCHAR", bool: "BOOLEAN", float: "DOUBLE"}


def _groups(one: Inspected) -> list[dict[str, Any]]:
    fields = dict(vars(one))
    # Names of columns must differ in more than case, and PTX's opcodes are in lower case.
    prefixes = {
        "occupancy": "occupancy_at_",
        "classes": "class_",
        "opcodes": "ptx_" * one.arch.startswith("compute"),
    }
    spread = [
        {f"{prefix}{name}": value for name, value in (fields.pop(group) or {}).items()}
        for group, prefix in prefixes.items()
    ]
    return [fields, *spread]


def inspection_rows(database: duckdb.DuckDBPyConnection, inspection: Inspection) -> duckdb.DuckDBPyRelation:
    examples: list[dict[str, Any]] = [{}, {}, {}, {}]
    for one, _, _ in inspection.results():
        for seen, group in zip(examples, _groups(one), strict=True):
            seen |= {name: value for name, value in group.items() if value is not None or name not in seen}
    types = {name: _SQL_TYPES.get(type(value), "BIGINT") for seen in examples for name, value in seen.items()}

    def batches() -> Iterator[dict[str, list[Any]]]:
        rows = (
            {name: value for group in _groups(one) for name, value in group.items()}
            for one, _, _ in inspection.results()
        )
        while batch := list(itertools.islice(rows, _BATCH_ROWS)):
            yield {name: [row.get(name) for row in batch] for name in set().union(*batch)}

    return table_from(database, "inspected", types, batches())
