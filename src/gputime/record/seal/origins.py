"""The range and the caller of each host call."""

from typing import Any

from numpy.typing import NDArray

from gputime.capture.parquet import TableWriter
from gputime.capture.stream import Rows, Stream
from gputime.capture.stretches import Times
from gputime.record.seal.ranges import Ranges, serving_threads


class Origins:
    def __init__(
        self, stream: Stream, writer: TableWriter, ranges: Ranges | None, reads_binaries: bool
    ) -> None:
        self._ranges, self._callers = ranges, None
        self.remarks: list[str] = []
        if ranges:
            ranges.write_scopes(writer)
            self._serving = serving_threads(stream)
        if stream.count("Caller"):
            from gputime.record.seal.callers import Callers

            self._callers = Callers(stream, ranges.count if ranges else 0, reads_binaries)
            self._callers.write_scopes(writer)
            self.remarks = self._callers.remarks
        self.dropped = ranges.dropped if ranges else 0

    def of(self, calls: Rows, times: Times) -> dict[str, NDArray[Any]]:
        """Only the columns that the process has anything for."""
        columns = {}
        if self._ranges:
            columns["range_id"] = self._ranges.scopes_at(times, calls["thread"], self._serving)
        if self._callers:
            columns["caller_id"] = self._callers.scopes_of(calls["call"])
        return columns
