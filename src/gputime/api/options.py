"""The keywords of `run` and `profile`, as the command line's words, and the process that takes them."""

import atexit
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict


class ProfileOptions(TypedDict, total=False):
    """Each is the option of that name of `gputime run`."""

    output: "str | os.PathLike[str] | None"
    force: bool
    sampling: bool
    callers: bool
    counters: bool
    metrics: Sequence[str] | str | None
    instructions: bool
    hotspots: bool
    kernel: str | None
    range: str | None
    skip: int | None
    launches: int | Literal["all"] | None


class RunOptions(ProfileOptions, total=False):
    start_paused: bool
    delay: float | None
    duration: float | None


def check_names(function: str, options: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    if unknown := options.keys() - known.keys():
        raise TypeError(f"{function}() has no option '{min(unknown)}'. It has {', '.join(known)}.")


def temporary_folder() -> Path:
    """It lasts as long as the process, since a relation from `sql` may outlast its capture."""
    folder, owner = tempfile.mkdtemp(prefix="gputime-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return Path(folder)


def words_for(options: Mapping[str, Any]) -> tuple[Path, list[str]]:
    """Also gives the place of the capture."""
    capture = Path(options.get("output") or temporary_folder() / "capture.gputime").absolute()
    words = [f"--output={capture}", "--quiet", *["--no-sampling"] * (not options.get("sampling", True))]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if name in ("output", "sampling") or value is None:
            continue
        if RunOptions.__annotations__[name] is bool:
            words += [flag] * bool(value)
        elif name == "metrics" and not isinstance(value, str):
            words += [f"{flag}={metric}" for metric in value]
        else:
            words.append(f"{flag}={value.pattern if isinstance(value, re.Pattern) else value}")
    return capture, words


def helper_command(function: str, *arguments: Any) -> list[str]:
    """It finds modules where this process does, but looks in the user's own folders last."""
    own = {Path.cwd(), Path(sys.argv[0] if sys.argv else "").absolute().parent}
    folders = (Path(entry).absolute() for entry in sys.path)
    path = list(map(str, sorted(folders, key=lambda folder: (folder in own, folder == Path.cwd()))))
    prelude = f"import sys; sys.path[:] = {path!a}; from gputime.cli import helper"
    return [sys.executable, "-c", f"{prelude}; helper.{function}(*{arguments!a})"]
