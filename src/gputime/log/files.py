"""Opens a log under its name without destroying another: an earlier one is moved aside, and one that is
being written keeps the name."""

import contextlib
import fcntl
import itertools
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO


def _move_aside(path: Path) -> Path:
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (spare := path.with_name(f"{path.name}.{number}")).touch(exist_ok=False)
            break
    return path.replace(spare)


def _claim(path: Path, moved: list[Path]) -> BinaryIO | None:
    """An empty file that stays locked while it is open. None if another writer has it."""
    while True:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(path.open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            except OSError:  # with no locks, a live log is moved aside like an old one, and goes on there
                pass
            status = os.fstat(file.fileno())
            if not path.exists() or not os.path.samestat(status, path.stat()):
                continue  # another process has just moved it
            if status.st_size == 0:
                stack.pop_all()
                return file
            moved.append(_move_aside(path))


def _open(path: Path, pid: int, moved: list[Path]) -> BinaryIO:
    if path == Path("/dev/stderr"):
        return os.fdopen(os.dup(2), "wb")
    if path == Path("/dev/stdout"):  # the program's: a helper has another
        path = Path(f"/proc/{pid}/fd/1")
        if path.is_file():
            raise OSError(0, "the program would write over it")
    if path.exists() and not path.is_file():
        return path.open("ab")  # a pipe or a device; for a folder, an error
    path = path.resolve()
    suffixes = itertools.chain(["", f".{pid}"], (f".{pid}-{number}" for number in itertools.count(2)))
    return next(filter(None, (_claim(path.with_stem(path.stem + suffix), moved) for suffix in suffixes)))


def open_log(pattern: str, number: int, pid: int, say: Callable[[str], None]) -> BinaryIO:
    """`number` counts the process's contexts."""
    path = Path(re.sub("%[dp]", lambda found: str(number if found[0] == "%d" else pid), pattern)).absolute()
    moved: list[Path] = []
    try:
        file = _open(path, pid, moved)
        lead = f"the earlier file is now {moved[0].name}, and " if moved else ""
    except OSError as error:
        file = _open(Path(tempfile.mkdtemp(prefix="gputime-"), path.name or "profile.log"), pid, moved)
        lead = (
            f"{path} cannot be written ({error.strerror}): choose a place with CUDA_PROFILE_LOG. This time "
        )
    say(f"{lead}the log is {file.name if isinstance(file.name, str) else path}")
    return file
