"""`gputime.range`."""

import contextlib

from gputime.api.collector import collector


class range(contextlib.ContextDecorator):
    """Names a part of the program, in a `with` or as a decorator. GPU work launched inside belongs to it.

    It does nothing unless the process is being recorded.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(
                f'A range needs a name, as in gputime.range("solve"), not a {type(name).__name__}.'
            )
        self.name = name
        self._open: list[int] = []

    def _recreate_cm(self) -> "range":
        """A decorated function may run on several threads at once."""
        return range(self.name)

    def __enter__(self) -> None:
        self._open.append(collector().gputimeOpenRange(self.name.encode(errors="backslashreplace")))

    def __exit__(self, *_: object) -> None:
        collector().gputimeCloseRange(self._open.pop())
