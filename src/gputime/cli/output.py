"""Where the verbs print."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from gputime.views.terminal import printable

_NARROWEST, _WIDEST = 80, 160


def complain(message: str) -> None:
    with contextlib.suppress(OSError):
        if sys.stderr:
            print(f"gputime: {printable(message)}", file=sys.stderr, flush=True)


def width_of(out: TextIO) -> int:
    columns = os.environ.get("COLUMNS", "")
    width = (
        int(columns)
        if columns.isdecimal()
        else os.get_terminal_size(out.fileno()).columns
        if out.isatty()
        else 0
    )
    return min(max(width, _NARROWEST), _WIDEST)


@contextlib.contextmanager
def destination(path: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that is replaced only once the whole of the new one is there."""
    if path is None:
        assert isinstance(sys.stdout, io.TextIOWrapper)
        sys.stdout.reconfigure(errors="replace")
        yield sys.stdout
        sys.stdout.flush()
    elif path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8") as out:  # a pipe or a device
            yield out
    else:
        real = path.resolve()
        draft = real.with_name(f".{real.name}.{os.getpid()}")
        try:
            with draft.open("x", encoding="utf-8") as out:
                yield out
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        except OSError as error:
            error.filename = str(path)
            raise
        finally:
            draft.unlink(missing_ok=True)
