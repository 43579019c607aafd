"""Answers the collector's questions: collector/stream/recorder.cpp is the other end."""

import contextlib
import os
import socket
import struct
import threading
from collections.abc import Callable

from gputime.errors import GputimeError
from gputime.record.threads import start_thread

_MOST_BYTES = 1 << 18
_CREDENTIALS = struct.Struct("iII")


def tell(address: str, *words: object) -> None:
    """Returns when the other end has acted on the words, or has gone."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect(f"\0{address}")
        line.send("".join(f"{word}\0" for word in words).encode())
        line.recv(_MOST_BYTES)


class Questions:
    """A question is a name and arguments. Its answerer gives text or nothing, or raises GputimeError."""

    def __init__(self, **answerers: Callable[..., str | None]) -> None:
        self._answerers = answerers
        self.address = f"gputime-{os.urandom(16).hex()}"
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.bind(f"\0{self.address}")
        self._socket.listen(socket.SOMAXCONN)
        self._latest: threading.Thread | None = None
        start_thread(self._accept)

    def await_answer(self) -> None:
        """To the latest question."""
        if self._latest:
            self._latest.join()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._socket, contextlib.suppress(OSError):
            while True:
                line, _ = self._socket.accept()
                # Any user can connect to an abstract address.
                credentials = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
                if _CREDENTIALS.unpack(credentials)[1] == os.geteuid():
                    self._latest = start_thread(self._answer, line)
                else:
                    line.close()

    def _answer(self, line: socket.socket) -> None:
        with line, contextlib.suppress(OSError):
            name, *arguments = line.recv(_MOST_BYTES).decode(errors="backslashreplace").split("\0")
            if name not in self._answerers:
                return
            try:
                answer = f"+{self._answerers[name](*arguments[:-1]) or ''}"
            except GputimeError as refusal:
                answer = f"-{refusal}"
            line.send(answer.encode(errors="backslashreplace"))
