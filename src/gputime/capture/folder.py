"""A capture's folder: making one, finding one, and its JSON files."""

import dataclasses
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from gputime.capture.schema import FORMAT_VERSION
from gputime.errors import GputimeError

MANIFEST = "manifest.json"
RECORDING = "recording.json"
PROCESS = "process.json"
_FILES = "files.json"
CODE = "code"
ROCPROF = "rocprofv3"  # its own files, until they are sealed
SUFFIX = ".gputime"


def default_name(program: str, job: str | None = None) -> str:
    stem = re.sub(r"[^\w.+-]", "_", Path(program).name, flags=re.ASCII).lstrip(".-")[:64] or "program"
    return f"{stem}-{job or time.strftime(f'%Y%m%d-%H%M%S-{os.getpid()}')}{SUFFIX}"


def not_replaceable(path: Path) -> GputimeError:
    return GputimeError(
        f"{path} exists and is not a capture, so gputime will not replace it. Give -o another name."
    )


def write_json(path: Path, content: Any) -> None:
    """Replaces the file in one step, so that a reader never meets half of it."""
    draft = path.with_name(f".{path.name}")
    with open(draft, "w", opener=private_opener) as file:
        json.dump(content, file, indent=1, default=dataclasses.asdict)
    draft.replace(path)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_manifest(capture: Path, job: str | None = None) -> None:
    write_json(capture / MANIFEST, {"format": "gputime", "version": FORMAT_VERSION, "job": job})


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def list_files(sealed: Path) -> None:
    """Records what the folder holds, so that a file lost in copying is not read as work that never ran."""
    write_json(sealed / _FILES, sorted(path.name for path in sealed.iterdir()))


def listed_files(sealed: Path) -> list[Path]:
    present = {path.name for path in sealed.iterdir()}
    listed = read_json(sealed / _FILES) if _FILES in present else [_FILES]
    if missing := [name for name in listed if name not in present]:
        raise ValueError(f"{sealed.name}/{missing[0]} is missing")
    return [sealed / name for name in listed]


def version_of(path: Path) -> int | None:
    """The capture's format version, or None for anything that is not a capture."""
    if not (path / MANIFEST).is_file():
        return None
    try:
        manifest = read_json(path / MANIFEST)
        return int(manifest["version"]) if manifest["format"] == "gputime" else None
    except (ValueError, KeyError, TypeError):
        return None


def job_of(path: Path) -> str | None:
    return read_json(path / MANIFEST).get("job") if version_of(path) else None


def recording_folders(capture: Path) -> list[Path]:
    """The folder of each run or rank, once the capture is known to be safe to read."""
    if not capture.exists():
        raise GputimeError(f"{capture} does not exist. Record a capture with: gputime -o {capture} PROGRAM")
    version = version_of(capture)
    if version is None:
        raise GputimeError(
            f"{capture} is not a capture: it has no readable {MANIFEST}. Give the folder that gputime "
            f"saved, NAME{SUFFIX}, or the output of rocprofv3 or rocprofiler-compute."
        )
    if version > FORMAT_VERSION:
        raise GputimeError(
            f"{capture} has format version {version}, and this gputime reads up to {FORMAT_VERSION}. "
            "Upgrade gputime."
        )
    for path in capture.rglob("*"):
        if path.is_symlink() or not (path.is_file() or path.is_dir() or not path.exists()):
            raise GputimeError(
                f"{capture} is not a capture as gputime wrote it: {path} is a link or a special file. Copy "
                "it with cp -rL."
            )
    job = job_of(capture) or ""
    recordings = [path for path in capture.glob(f"*/{RECORDING}") if path.parent.name.endswith(job)]
    if not recordings:
        raise GputimeError(f"{capture} holds no recording. Copy the whole folder again.")
    return [path.parent for path in recordings]


def newest(folder: Path) -> Path:
    manifests = [
        path for path in folder.glob(f"*/{MANIFEST}") if os.access(path, os.R_OK) and version_of(path.parent)
    ]
    if not manifests:
        raise GputimeError(
            "There is no capture in this folder. Name one, or record one with: gputime PROGRAM"
        )
    return max(manifests, key=lambda path: path.stat().st_mtime_ns).parent
