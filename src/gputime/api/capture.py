"""`gputime.load`, and what it gives."""

import os
from dataclasses import dataclass
from pathlib import Path

import duckdb

from gputime.analysis import results
from gputime.api.options import temporary_folder
from gputime.capture import folder
from gputime.capture.store import Store, read_recording
from gputime.cli.report import prepare_query
from gputime.errors import GputimeError
from gputime.hosts import summary_of
from gputime.loading import blamed_on, open_store
from gputime.views.notebook import summary_html
from gputime.views.screen import screen


@dataclass(repr=False)
class Summary(results.Summary):
    """Its fields are the keys of `gputime report --format json`. It prints as the first screen."""

    def __repr__(self) -> str:
        return screen(self).rstrip()

    def _repr_html_(self) -> str:
        return summary_html(self)


class Capture:
    """A recorded run."""

    def __init__(self, path: Path, is_new: bool = False) -> None:
        self.path = path
        try:
            with blamed_on(path):
                runs = folder.recording_folders(path) if is_new else []
                fresh = [read_recording(run / folder.RECORDING) for run in runs]
                self._store: Store = open_store([path], fresh, temporary_folder)
        except OSError as error:
            raise GputimeError(f"{error.filename or path}: {error.strerror}.") from error

    def summary(self) -> Summary:
        """The totals, kernels, copies, ranges and findings."""
        with blamed_on(self.path):
            return Summary(**vars(summary_of(self._store)))

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        """Runs DuckDB's SQL on the tables of `gputime query`. The result has `.df()` and the like."""
        prepare_query(self._store, query)
        return self._store.sql(query)

    def __repr__(self) -> str:
        return f"gputime.load({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def load(path: "str | os.PathLike[str]") -> Capture:
    """Opens a capture, and leaves it unchanged."""
    return Capture(Path(path).absolute())
