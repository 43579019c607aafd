"""The frame of a stream, as collector/stream/file.cpp writes it, and a writer for streams made in Python."""

import json
import os
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

SUFFIX = ".stream"
# The streams of the samplers and of a process's ranges. The others are named for their API.
NVML, AMDGPU, PM, RANGES = "nvml", "amdgpu", "pm", "ranges"
APIS = ("cuda", "opencl")
MAGIC = b"gputime1"
# The magic, the status (dropped, write errno, finished), and the length of the layout that follows.
HEAD = struct.Struct("<8sQiiI")
# The table's number and the payload's length. Table 0 holds strings, each ended by a zero byte.
CHUNK = struct.Struct("<II")


def kind_of(stream: Path) -> str:
    return stream.stem.partition("-")[0]


def pid_of(stream: Path) -> int:
    return int(stream.stem.split("-")[1])


def is_of_a_sampler(stream: Path) -> bool:
    return kind_of(stream) in (NVML, AMDGPU, PM)


def is_finished(stream: Path) -> bool:
    with stream.open("rb") as file:
        head = file.read(HEAD.size)
    return len(head) == HEAD.size and bool(HEAD.unpack(head)[3])


class StreamWriter:
    """Writes one table whose fields are all of one kind, "<i8" or "<f8". String ids count from one."""

    def __init__(
        self,
        file: BinaryIO,
        api: str,
        table: str,
        fields: Iterable[str],
        strings: Iterable[str],
        kind: str = "<i8",
    ) -> None:
        self._file = file
        self._code = {"<i8": "q", "<f8": "d"}[kind]
        tables = [[table, [[name, kind] for name in fields]]]
        layout = json.dumps({"api": api, "pid": os.getpid(), "tables": tables}).encode()
        file.write(HEAD.pack(MAGIC, 0, 0, 0, len(layout)) + layout)
        self._append(0, "".join(f"{text}\0" for text in ["", *strings]).encode())

    def write(self, rows: Iterable[Sequence[float]]) -> None:
        if values := [value for row in rows for value in row]:
            self._append(1, struct.pack(f"<{len(values)}{self._code}", *values))

    def _append(self, table: int, payload: bytes) -> None:
        self._file.write(CHUNK.pack(table, len(payload)) + payload)
        self._file.flush()
