"""A CSV file whose columns are read by name, and whose numbers are checked."""

import re
from pathlib import Path

import duckdb

from gputime.capture.parquet import identifier, quoted, quoted_path
from gputime.errors import GputimeError

_ORIGINAL = "Use the file as the profiler wrote it"
_WHOLE, _ANY = r"-?\d{1,19}(\.\d+)?", r"-?(\d+\.?\d*([eE][-+]?\d+)?|(?i:nan|inf))"
# A spreadsheet keeps this many digits of a number.
_KEPT_DIGITS = 15
_FEWEST_TELLING_ROWS = 3


class Sheet:
    def __init__(self, database: duckdb.DuckDBPyConnection, path: Path) -> None:
        self._database, self.path = database, path
        pattern = re.sub(r"([*?[])", r"[\1]", str(path))
        # rocprofv3 does not escape the quotes within a name.
        options = """all_varchar = true, header = true, quote = '"', escape = '"', strict_mode = false"""
        self._file = f"read_csv({quoted_path(pattern)}, {options}, hive_partitioning = false)"
        try:
            self.columns = {name.strip().lower(): name for name in database.sql(f"FROM {self._file}").columns}
        except duckdb.Error as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: duckdb.Error) -> GputimeError:
        cause = (
            "it is not UTF-8"
            if "utf-8" in str(error).lower()
            else "its rows do not all have the same columns"
        )
        return GputimeError(
            f"{self.path} cannot be read as CSV: {cause}. {_ORIGINAL}, or save it as CSV UTF-8."
        )

    def has(self, *names: str) -> bool:
        return all(name.lower() in self.columns for name in names)

    def load(self) -> None:
        """Into the table `sheet`, without empty rows."""
        filled = ", ".join(
            f"nullif(trim({identifier(name)}), '')" for name in list(self.columns.values())[:8]
        )
        try:
            self._database.execute(
                f"CREATE OR REPLACE TEMP TABLE sheet AS FROM {self._file} WHERE coalesce({filled}) NOT NULL"
            )
        except duckdb.Error as error:
            raise self._unreadable(error) from error

    def text(self, *names: str, needed: bool = True) -> str:
        """SQL for the first of these columns that it has."""
        found = next((self.columns[name.lower()] for name in names if self.has(name)), None)
        if found is None and needed:
            raise GputimeError(f"{self.path} has no column {names[0]}. {_ORIGINAL}.")
        return "NULL" if found is None else f"trim(replace({identifier(found)}, chr(160), ' '))"

    def require_numbers(self, source: str, name: str, value: str, is_whole: bool) -> None:
        pattern = quoted(_WHOLE if is_whole else _ANY)
        query = (
            f"SELECT {name}, {value} FROM {source} WHERE NOT regexp_full_match(coalesce({value}, ''), "
            f"{pattern}) LIMIT 1"
        )
        for column, cell in self._database.execute(query).fetchall():
            if not cell:
                raise GputimeError(
                    f"{self.path} has a row without {column}: it may be cut short. {_ORIGINAL}."
                )
            raise GputimeError(
                f"{self.path} has '{cell[:40]}' in {column}, "
                "which is not a number as the profiler writes it. A "
                f"spreadsheet rounds long numbers, and may add commas. {_ORIGINAL}."
            )

    def number(self, *names: str, needed: bool = True, is_whole: bool = True) -> str:
        if (text := self.text(*names, needed=needed)) != "NULL":
            self.require_numbers("sheet", quoted(next(filter(self.has, names))), text, is_whole)
        return f"split_part({text}, '.', 1)::BIGINT" if is_whole else f"{text}::DOUBLE"

    def times(self) -> str:
        """SQL for the columns `start` and `stop`."""
        start, stop = self.number("Start_Timestamp", "BeginNs"), self.number("End_Timestamp", "EndNs")
        step = f"(10 ** greatest(length({start}::VARCHAR) - {_KEPT_DIGITS}, 0))::BIGINT"
        rounded = f"bool_and({step} > 1 AND {start} % {step} = 0 AND {stop} % {step} = 0)"
        query = f"SELECT {rounded} AND count(DISTINCT {start}) >= {_FEWEST_TELLING_ROWS} FROM sheet"
        if self._database.execute(query).fetchall()[0][0]:
            raise GputimeError(
                f"{self.path} has timestamps that a spreadsheet rounded to {_KEPT_DIGITS} digits. "
                f"{_ORIGINAL}."
            )
        return f"{start} AS start, {stop} AS stop"

    def records(self) -> list[dict[str, str | None]]:
        """For a short file. The keys are in lower case."""
        self.load()
        return [
            dict(zip(self.columns, row, strict=True))
            for row in self._database.execute("FROM sheet").fetchall()
        ]
