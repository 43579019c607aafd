"""Reads whatever files of AMD's profilers some paths hold."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gputime.errors import GputimeError
from gputime.rocprof import csv_files, json_file, rocpd, workload
from gputime.rocprof.staging import Staging

# As in OUT/pmc_1/HOST/FILE, and workloads/NAME/GPU/FILE.
_MOST_LEVELS = 3
_MOST_ENTRIES = 100_000
KINDS = "rocprofv3's CSV, JSON or database, or a workload folder of rocprofiler-compute"


def _is_wanted(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix in (".db", ".json"):
        return path.stem.endswith("results") and (rocpd.is_one(path) or json_file.is_one(path))
    return csv_files.is_named_like_one(path)


def _walk(folder: Path, levels: int) -> Iterator[Path]:
    if (counters := folder / workload.COUNTERS).is_file():
        yield counters  # the other files there are its parts
        return
    for path in sorted(folder.iterdir()):
        is_folder = path.is_dir() and not path.is_symlink()
        yield from _walk(path, levels - 1) if is_folder and levels and os.access(path, os.R_OK) else [path]


def files_in(path: Path) -> list[Path]:
    """Of a process that was written in several formats, only the fullest."""
    if not path.is_dir():
        return [path] * path.is_file()
    walked = itertools.islice(_walk(path, _MOST_LEVELS), _MOST_ENTRIES)
    found = [file for file in walked if file.name == workload.COUNTERS or _is_wanted(file)]
    whole = {
        (file.parent, file.stem.removesuffix("results")): file
        for file in reversed(found)
        if file.suffix != ".csv"
    }
    return [
        *whole.values(),
        *(
            file
            for file in found
            if file.suffix == ".csv" and (file.parent, csv_files.prefix_of(file) + "_") not in whole
        ),
    ]


def is_readable(path: Path) -> bool:
    """Whether it may be theirs, by its name or its first bytes."""
    if path.is_dir():
        return bool(files_in(path))
    return path.is_file() and (
        path.suffix.lower() in (".csv", ".tsv", ".txt") or rocpd.is_one(path) or json_file.is_one(path)
    )


def read_all(staging: Staging, paths: Sequence[Path]) -> None:
    sheets = []
    for file in dict.fromkeys(file for path in paths for file in files_in(path)):
        if rocpd.is_one(file):
            rocpd.read_rocpd(staging, file)
        elif json_file.is_one(file):
            json_file.read_json_file(staging, file)
        elif workload.is_one(staging, file):
            workload.read_workload(staging, file)
        else:
            sheets.append(file)
    for other in csv_files.read_csv_files(staging, sheets):
        raise GputimeError(
            f"{other} is not a capture, and its first row has none of the columns of rocprofv3's traces, "
            "such as "
            f"Kernel_Name. Give {KINDS}, as the profiler wrote it."
        )
