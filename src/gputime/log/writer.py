"""Writes the logs of a recording's processes while they run."""

import contextlib
import dataclasses
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from gputime.capture import framing
from gputime.capture.members import Member
from gputime.capture.schema import Recording
from gputime.log.files import open_log
from gputime.log.request import LogRequest
from gputime.record.strangers import is_being_written
from gputime.record.threads import start_thread

if TYPE_CHECKING:
    from gputime.capture.stream import Stream
    from gputime.log.follower import Follower

INCOMPLETE = "The log is incomplete"
_PERIOD_S = 0.2
# It rests this many times as long as it worked, to leave the cores to the program.
_REST = 3


class LogWriter:
    def __init__(
        self, request: LogRequest, recording: Recording, say: Callable[[str], None], says_gaps: bool
    ) -> None:
        """`says_gaps` is for when no report follows."""
        self.environment: dict[str, str] = {}
        self._request, self._recording, self._say, self._says_gaps = request, recording, say, says_gaps
        recording.log_config = request.config
        self._ending = threading.Event()
        self._followers: dict[Path, Follower | None] = {}
        self._logs: dict[tuple[str, int], BinaryIO] = {}
        self._remarks: list[str] = []

    def begin(self, streams: Path) -> None:
        self._streams = streams
        self._thread = start_thread(self._run)

    def end(self) -> None:
        self._ending.set()
        self._thread.join()

    def close(self) -> None:
        """The logs are closed as their processes end."""

    def _run(self) -> None:
        try:
            self._follow()
        except Exception as error:
            cause = getattr(error, "strerror", None) or error
            self._recording.warnings.append(
                f"{INCOMPLETE}: {cause}. To get all of it: gputime report --format legacy"
            )
            self._remarks += self._recording.warnings[-1:]
        if not self._logs and not self._remarks:
            self._say("no log is written, as the program made no context on a GPU. See gputime doctor.")
        for remark in dict.fromkeys(self._remarks if self._says_gaps else ()):
            self._say(remark)

    def _follow(self) -> None:
        from gputime.capture.stream import HeadlessStream
        from gputime.log.follower import Follower

        rest_s, ending = 0.0, False
        while not ending:
            ending, start_s = self._ending.wait(rest_s), time.monotonic()
            for path in sorted(
                path for api in framing.APIS for path in self._streams.glob(f"{api}-*{framing.SUFFIX}")
            ):
                with contextlib.suppress(HeadlessStream):
                    if path not in self._followers:
                        self._followers[path] = Follower(path)
                    self._catch_up(path, ending or not is_being_written(path))
            rest_s = max(_PERIOD_S, _REST * (time.monotonic() - start_s))

    def _catch_up(self, path: Path, last: bool) -> None:
        while follower := self._followers[path]:
            if excerpt := follower.excerpt(last):
                self._write(path.stem, excerpt, last and not follower.is_behind)
            if not follower.is_behind:
                break
        if follower and last:
            follower.close()
            self._followers[path] = None
            for (key, _), log in self._logs.items():
                if key == path.stem:
                    log.close()

    def _write(self, key: str, excerpt: "Stream", last: bool) -> None:
        from gputime.analysis.gaps import gaps_of
        from gputime.capture.parquet import connect
        from gputime.capture.store import Store
        from gputime.record.seal import seal_excerpt
        from gputime.views.legacy import Log

        recording = dataclasses.replace(self._recording, drops_cold=False, wall_ns=1)
        with tempfile.TemporaryDirectory(prefix="gputime-") as scratch, connect() as database:
            seal_excerpt(database, excerpt, Path(scratch, key), recording)
            store = Store(database, [Member(Path(scratch), recording, [Path(scratch, key)])])
            (process,) = store.processes
            for number, context in enumerate(process.contexts):
                log = Log(store, process, context, self._request)
                if (key, number) not in self._logs:
                    pattern = self._request.path or f"{process.api}_profile_%d.log"
                    self._logs[key, number] = open_log(pattern, number, process.pid, self._say)
                    log.write_header(self._logs[key, number])
                log.write_rows(self._logs[key, number])
            if last:
                self._remarks += [f"Incomplete log. {gap}" for gap in gaps_of(store)]
                self._remarks += [f"Counters are missing. {reason}" for reason in process.unmeasured.values()]
