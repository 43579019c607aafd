"""Runs the program so that its signals and exit status are as they would be without gputime."""

import contextlib
import errno
import os
import re
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputime.capture.schema import CpuCycles
from gputime.errors import GputimeError
from gputime.record.cpu_cycles import CycleCounter
from gputime.record.program import NOT_EXECUTABLE

# Signals that people and schedulers send to a job. Stopping and continuing need no help.
_RELAYED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGABRT,
    signal.SIGWINCH,
}
_AWAITED = _RELAYED | {signal.SIGCHLD}
# Python ignores these at start-up, and a child would inherit that.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)
_FROM_KERNEL = 0x80  # si_code of Ctrl-C, which the terminal sends to the whole group
# `timeout` and Slurm signal a job's processes one after another.
_GROUP_DELAY_S = 0.03


@dataclass
class Ending:
    status: int  # the exit code, or minus the signal
    cpu_ns: int
    cpu_cycles: CpuCycles | None
    monotonic_ns: int


class _Witness:
    """An idle process in our group, with signals blocked. A signal that it has got too went to the whole
    group, so the program has it already; a second Ctrl-C makes many programs abandon their clean-up."""

    def __init__(self) -> None:
        self._pid: int | None = None
        reading, self._keep_alive = os.pipe()
        with contextlib.suppress(OSError):
            files = [(os.POSIX_SPAWN_DUP2, reading, 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
            self._pid = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=files)
        os.close(reading)

    def has(self, number: int) -> bool:
        with contextlib.suppress(OSError):
            pending = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{self._pid}/status").read_text())
            return bool(pending and int(pending[1], 16) >> (number - 1) & 1)
        return False

    def dismiss(self) -> None:
        os.close(self._keep_alive)
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)  # it may have been stopped
            os.waitpid(self._pid, 0)


class Child:
    """Every other thread must have the signals blocked that `wait` relies on."""

    def __init__(self, path: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self._witness = _Witness()
        self._cycles = CycleCounter()
        try:
            self._pid = self._spawn(path, command, environment)
        except OSError as error:
            self._finish()
            hint = (
                "Check the interpreter on its #! line, and that its lines do not end in CRLF."
                if error.errno == errno.ENOENT
                else "Check that it was built for this machine."
            )
            raise GputimeError(
                f"{command[0]} cannot be started: {error.strerror}. {hint}", NOT_EXECUTABLE
            ) from error

    def _spawn(self, path: str, command: Sequence[str], environment: Mapping[str, str]) -> int:
        try:
            return os.posix_spawn(
                path, list(command), environment, setsigmask=self._mask, setsigdef=_RESTORED
            )
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            with Path(path).open("rb") as file:
                if b"\0" in file.read(80):
                    raise
            return self._spawn("/bin/sh", ["sh", path, *command[1:]], environment)  # a script with no #! line

    def wait(self, until_ns: int | None = None) -> Ending | None:
        """None if the monotonic clock gets there first."""
        while True:
            pid, status, usage = os.wait4(self._pid, os.WNOHANG)
            if pid:
                end_ns, user_ns, system_ns = (
                    time.monotonic_ns(),
                    round(usage.ru_utime * 1e9),
                    round(usage.ru_stime * 1e9),
                )
                cycles = self._cycles.read(user_ns, system_ns)
                ending = Ending(os.waitstatus_to_exitcode(status), user_ns + system_ns, cycles, end_ns)
                self._finish()
                return ending
            if until_ns is None:
                received = signal.sigwaitinfo(_AWAITED)
            elif early := signal.sigtimedwait(_AWAITED, max(until_ns - time.monotonic_ns(), 0) / 1e9):
                received = early
            else:
                return None
            if received.si_signo != signal.SIGCHLD:
                self._relay(received)

    def _relay(self, received: signal.struct_siginfo) -> None:
        number = received.si_signo
        if received.si_code != _FROM_KERNEL:
            signal.sigtimedwait({signal.SIGCHLD}, _GROUP_DELAY_S)  # no longer than the program lives
        to_group = self._witness.has(number)
        if to_group:
            signal.sigtimedwait({number}, 0)  # our own second copy, if the sender also named us
            self._witness.dismiss()
            self._witness = _Witness()
        with contextlib.suppress(PermissionError):  # a set-user-id program
            if not to_group or os.getpgid(self._pid) != os.getpgrp():
                os.kill(self._pid, number)

    def _finish(self) -> None:
        self._witness.dismiss()
        while signal.sigtimedwait(_AWAITED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
