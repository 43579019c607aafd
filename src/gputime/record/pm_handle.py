"""The recorder's end of one pm_worker.py."""

import contextlib
import os
import select
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from gputime.capture.folder import private_opener
from gputime.record.environment import INJECTION
from gputime.vendors.nvidia.refusals import explained

END_WAIT_S = 1.0


class Worker:
    def __init__(self, stream: Path, environment: Mapping[str, str]) -> None:
        self.stream = stream
        self.settled = threading.Event()  # it has begun, or never will
        self.letting_go = threading.Event()
        self.whole = threading.Event()
        self.thread: threading.Thread | None = None
        self.failure: str | None = None
        unprofiled = {name: value for name, value in environment.items() if name != INJECTION}
        with open(stream, "xb", opener=private_opener) as file:
            # In a session of its own, it gets no signal that is meant for the program.
            self.process = subprocess.Popen(
                [sys.executable, "-m", "gputime.record.pm_worker", str(file.fileno())],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[file.fileno()],
                cwd="/",
                env={**unprofiled, "PYTHONPATH": os.pathsep.join(_import_path())},
                start_new_session=True,
            )

    def sample(self, uuid: str) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # it has failed, and says why
            self.process.stdin.write(f"{uuid}\n".encode())

    def heard(self, wait_s: float) -> bool:
        """Whether it has spoken. What it says is nothing, or its failure."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], wait_s)[0]:
            return False
        line = self.process.stdout.readline().decode(errors="replace") or "The sampling process crashed."
        self.failure = self.failure or (explained(line.strip()) if line.strip() else None)
        return True

    def end(self) -> None:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        if self.settled.is_set() and not self.heard(END_WAIT_S):
            self.failure = self.failure or "CUPTI did not give up its last samples."
        self.settled.set()
        self.whole.set()
        try:
            self.process.wait(END_WAIT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self.process.stdout.close()


def _import_path() -> list[str]:
    """The worker runs elsewhere, so that no file of the user's is taken for a module."""
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return [str(Path(folder).absolute()) for folder in given]
