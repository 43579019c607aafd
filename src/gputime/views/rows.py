"""Any table as text, CSV or JSON, in bounded memory."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import duckdb

from gputime.analysis.results import Summary
from gputime.capture.parquet import identifier, quoted_path
from gputime.capture.schema import COUNTERS, DEFAULT, HOTSPOTS
from gputime.views.terminal import aligned, printable, widths_of

_BATCH_ROWS = 2048
_FORMULA = "^( *[=+@-])"
_SUMMARY_COLUMNS = [
    "kind",
    "name",
    "calls",
    "gpu_ns",
    "cpu_ns",
    "min_ns",
    "median_ns",
    "p95_ns",
    "max_ns",
    "registers",
    "shared_bytes",
    "local_bytes",
    "occupancy",
    "occupancy_limiter",
    "bytes",
    "bytes_per_s",
    "mangled_name",
]


def summary_rows(database: duckdb.DuckDBPyConnection, summary: Summary) -> duckdb.DuckDBPyRelation:
    """A row for each kernel, then one for each direction of copies."""
    works: list[dict[str, Any]] = [{"kind": "kernel", **vars(kernel)} for kernel in summary.kernels]
    works += [{"kind": "copy", "name": copy.direction, **vars(copy)} for copy in summary.copies]
    values = {name: [work.get(name) for work in works] for name in _SUMMARY_COLUMNS}
    if summary.depth != DEFAULT:
        values |= {name: [work.get(name) for work in works] for name in ("measured_launches", "unmeasured")}
    if COUNTERS in summary.depths:
        values["bound"] = [verdict.bound if (verdict := work.get("verdict")) else None for work in works]
    if HOTSPOTS in summary.depths:
        values["samples"] = [work.get("samples") for work in works]
    for group, prefix in (("metrics", ""), ("instructions", "instructions_"), ("stalls", "stall_")):
        for name in dict.fromkeys(name for work in works for name in work.get(group) or ()):
            values[prefix + name] = [(work.get(group) or {}).get(name) for work in works]
    for position, kernel in enumerate(summary.kernels):
        for title, histogram in (kernel.histograms or {}).items():
            for mean, count in histogram.items():
                values.setdefault(f"{title}_{mean}", [None] * len(works))[position] = count
    return table_of(database, values)


def table_of(database: duckdb.DuckDBPyConnection, values: dict[str, list[Any]]) -> duckdb.DuckDBPyRelation:
    columns = ", ".join(f"unnest(${number}) AS {identifier(name)}" for number, name in enumerate(values, 1))
    database.execute(f"CREATE OR REPLACE TEMP TABLE summary_rows AS SELECT {columns}", list(values.values()))
    return database.table("summary_rows")


def _write_text(database: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, out: TextIO) -> None:
    """The first batch of rows sets the columns' widths."""
    left = {column for column, kind in enumerate(rows.types) if str(kind) == "VARCHAR"}
    database.register("exported", rows)
    result = database.execute("SELECT coalesce(COLUMNS(*)::VARCHAR, '-') FROM exported")

    def batches() -> Iterator[list[list[str]]]:
        while batch := result.fetchmany(_BATCH_ROWS):
            yield [[printable(cell) for cell in row] for row in batch]

    remaining = batches()
    first = [[printable(name) for name in rows.columns], *next(remaining, [])]
    widths = widths_of(first)
    for batch in itertools.chain([first], remaining):
        out.write("\n".join(aligned(batch, widths, left)) + "\n")


def inert(text: str) -> str:
    """SQL for a text that cannot start a spreadsheet's formula or steer a terminal."""
    return rf"regexp_replace(regexp_replace({text}, '\p{{Cc}}', '�', 'g'), '{_FORMULA}', '''\1')"


def _inert(position: int, name: str, kind: Any) -> str:
    value = f"#{position}"
    if str(kind) == "VARCHAR" or str(kind).endswith("]"):
        value = inert(f"{value}::VARCHAR")
    header = re.sub(_FORMULA, r"'\1", printable(name))
    return f"{value} AS {identifier(header)}"


def copy_out(database: duckdb.DuckDBPyConnection, source: str, options: str, out: BinaryIO) -> None:
    """DuckDB formats rows twenty times as fast as Python, but only into a file."""
    with tempfile.TemporaryDirectory(prefix="gputime-") as scratch:
        path = Path(scratch, "rows")
        database.execute(f"COPY {source} TO {quoted_path(path)} ({options})")
        with path.open("rb") as file:
            shutil.copyfileobj(file, out)


def write_rows(
    database: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, form: str, out: TextIO
) -> None:
    if form == "text":
        return _write_text(database, rows, out)
    if form == "csv":
        rows = rows.project(
            ", ".join(
                _inert(position, *column)
                for position, column in enumerate(zip(rows.columns, rows.types, strict=True), 1)
            )
        )
    database.register("exported", rows)
    out.flush()
    copy_out(
        database, "exported", "FORMAT csv, HEADER" if form == "csv" else "FORMAT json, ARRAY true", out.buffer
    )
