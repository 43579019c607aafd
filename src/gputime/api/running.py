"""`gputime.run`."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from gputime.api.options import RunOptions, check_names, helper_command, words_for
from gputime.errors import GputimeError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from gputime.api.capture import Capture


def run(
    command: Sequence[str | os.PathLike[str]] | str | os.PathLike[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    stdin: IO[Any] | int | None = None,
    stdout: IO[Any] | int | None = None,
    stderr: IO[Any] | int | None = None,
    **options: Unpack[RunOptions],
) -> Capture:
    """Runs a program to its end, as `gputime PROGRAM` does, and gives its capture.

    A program that fails has a capture too: see `summary().exit_code`. One that cannot be started raises
    GputimeError. `env` and the rest are those of `subprocess.run`.
    """
    check_names("run", options, RunOptions.__annotations__)
    arguments = [command] if isinstance(command, str | os.PathLike) else list(command)
    if not arguments:
        raise GputimeError('The command is empty. Give one such as ["./app"].')
    capture, words = words_for(options)
    with tempfile.NamedTemporaryFile(prefix="gputime-") as errors:
        helper = [*helper_command("for_a_run", errors.name, words), *arguments]
        with subprocess.Popen(helper, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr) as process:
            from gputime.api.capture import Capture  # while the program runs

            process.communicate()
        if error := os.fsdecode(Path(errors.name).read_bytes()):
            raise GputimeError(error)
    return Capture(capture)
