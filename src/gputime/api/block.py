"""`gputime.profile`."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gputime.api.collector import collector
from gputime.api.options import ProfileOptions, check_names, helper_command, words_for
from gputime.errors import GputimeError
from gputime.record.environment import INJECTION, arming
from gputime.record.questions import tell

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from gputime.api.capture import Capture

_ENCLOSED = (
    "profile() recorded nothing, as gputime or CUDA_PROFILE records the whole process, this block included. "
    "Run the program by itself."
)
# For the block's last work, which may be a kernel that never ends.
_PATIENCE_NS = 60_000_000_000
_POLL_S = 0.001

_profiling = threading.Lock()


class Session:
    """What `with gputime.profile()` gives."""

    def __init__(self) -> None:
        self._capture: Capture | None = None

    @property
    def capture(self) -> Capture:
        """There once the block has ended."""
        if self._capture is None:
            raise GputimeError("The capture is there once the block has ended. Ask for it after the `with`.")
        return self._capture


@contextlib.contextmanager
def _armed_for_cuda() -> Iterator[bool]:
    """In case CUDA starts inside the block. False if another profiler has it."""
    ours, before = arming(os.environ).get(INJECTION), os.environ.get(INJECTION)
    if ours:
        os.putenv(INJECTION, ours)
    try:
        yield bool(ours)
    finally:
        os.unsetenv(INJECTION) if before is None else os.putenv(INJECTION, before)


def _end_collecting() -> None:
    try:
        while not collector().gputimeEnd(_PATIENCE_NS):
            time.sleep(_POLL_S)
    finally:  # after Ctrl-C, without waiting for the GPU
        while not collector().gputimeEnd(0):
            time.sleep(_POLL_S)


@contextlib.contextmanager
def _recorded(words: list[str]) -> Iterator[None]:
    enclosed, owner = collector().gputimeIsRecorded(), os.getpid()
    command = helper_command("for_a_block", owner, _ENCLOSED * enclosed, words + ["--no-sampling"] * enclosed)
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    helper = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment, start_new_session=True
    )
    assert helper.stdout
    try:
        with helper.stdout:
            answer = helper.stdout.read()
    except BaseException:
        helper.kill()
        raise
    variables = dict(entry.partition("=")[::2] for entry in os.fsdecode(answer).split("\0"))
    if "GPUTIME_HELPER" not in variables:
        helper.wait()
        raise GputimeError(variables.get("ERROR", "The recorder did not start. Run gputime doctor."))
    start_ns, start_cpu_ns = time.monotonic_ns(), time.process_time_ns()
    try:
        with _armed_for_cuda() as with_cuda:
            if not enclosed:
                collector().gputimeBegin(answer, len(answer), with_cuda)
            start_ns, start_cpu_ns = time.monotonic_ns(), time.process_time_ns()
            yield
    finally:
        times = (start_ns, time.monotonic_ns(), time.process_time_ns() - start_cpu_ns)
        if os.getpid() == owner:
            try:
                _end_collecting()
            finally:
                with contextlib.suppress(OSError):  # the capture then reads as unfinished
                    tell(variables["GPUTIME_HELPER"], "ended", *times)
                helper.wait()


@contextlib.contextmanager
def profile(**options: Unpack[ProfileOptions]) -> Iterator[Session]:
    """Records this process for the length of a `with` block, at any one depth, also after CUDA has started.

    The block's end waits for the GPU work that it launched. `session.capture` is there from then on, also if
    the block raised.
    """
    check_names("profile", options, ProfileOptions.__annotations__)
    if not _profiling.acquire(blocking=False):
        raise GputimeError("A profile() is under way in this process. For a part of it, use gputime.range.")
    session, owner, began = Session(), os.getpid(), False
    try:
        capture, words = words_for(options)
        with _recorded(words):
            began = True
            yield session
    finally:
        _profiling.release()
        if began and os.getpid() == owner:
            from gputime.api.capture import Capture

            session._capture = Capture(capture, is_new=True)
