"""The runs of gputime on one machine take turns at each GPU's counters, and a job's ranks at its readings."""

import socket
import time

_RETRY_S = 0.02


def take_turn(uuid: str, wait_s: float, at: str = "counters") -> socket.socket | None:
    """The lock, until it is closed. As an abstract socket, it needs no file that all users may write."""
    lock, end = socket.socket(socket.AF_UNIX), time.monotonic() + wait_s
    while True:
        try:
            lock.bind(f"\0gputime-{at}-{uuid}")
            return lock
        except OSError:
            if time.monotonic() >= end:
                lock.close()
                return None
            time.sleep(_RETRY_S)
