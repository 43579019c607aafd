"""Finds the program to run, and explains why where it cannot be run."""

import os
import shlex
import shutil
from pathlib import Path

from gputime.errors import GputimeError

# As the shells use them.
NOT_EXECUTABLE, NOT_FOUND = 126, 127

_COMPILERS = {
    ".cu": "nvcc -O2 -arch=native {source} -o {program}",
    ".c": "cc -O2 {source} -o {program} -lOpenCL",
    ".cpp": "c++ -O2 {source} -o {program} -lOpenCL",
    ".cc": "c++ -O2 {source} -o {program} -lOpenCL",
}


def _is_program(path: str) -> bool:
    with Path(path).open("rb") as file:
        return file.read(2) in (b"#!", b"\x7fE")


def find_program(name: str, search_path: str | None) -> str:
    path, typed = Path(name), shlex.quote(name)
    found = shutil.which(name, path=search_path)
    # On a Windows drive, as under WSL, source files are marked executable too.
    if path.suffix in _COMPILERS and not (found and _is_program(found)):
        program = shlex.quote(f"./{path.stem}")
        command = _COMPILERS[path.suffix].format(source=typed, program=program)
        raise GputimeError(
            f"{name} is source code. Compile it first: {command} && gputime {program}", NOT_EXECUTABLE
        )
    if found:
        return found
    if not name or not path.exists():
        raise GputimeError(
            f"{typed}: command not found. Give a program's path, or see gputime --help.", NOT_FOUND
        )
    if path.is_dir():
        fix = f"To see a capture: gputime report {typed}" if path.suffix == ".gputime" else "Give a program."
        raise GputimeError(f"{name} is a folder. {fix}", NOT_EXECUTABLE)
    if path.suffix == ".py":
        raise GputimeError(f"{name} is a Python script. Run: gputime python {typed}", NOT_EXECUTABLE)
    if os.access(path, os.X_OK):
        raise GputimeError(f"{name} is not on the PATH. Run: gputime ./{typed}", NOT_FOUND)
    raise GputimeError(f"{name} is not executable. If it is a program, run: chmod +x {typed}", NOT_EXECUTABLE)
