"""Turns the stacks of --callers into a tree of scopes."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gputime.capture.parquet import NULL, Labels, TableWriter
from gputime.capture.stream import Stream
from gputime.vendors import host_code
from gputime.vendors.stacks import Frame, Step, is_own, is_plumbing, steps_of

_NO_LINES = "Some callers have no file and line. Compile the host code with -g, and do not strip it."
_NO_TOOL = "Callers have no file and line, as addr2line is missing. Install binutils."
_UNSEALED = "Native callers have no names, as gputime did not get to seal this capture."


def _places(stream: Stream, reads_binaries: bool) -> dict[int, list[Frame]]:
    places, by_binary = {}, defaultdict(list)
    for place, file, function, line, address in stream.table("Place").tolist():
        if function:
            places[place] = [
                Frame(stream.strings[function], stream.strings[file], line if line > 0 else None, None)
            ]
        else:
            by_binary[stream.strings[file]].append((place, address))
    for binary, listed in by_binary.items():
        addresses = [address for _, address in listed]
        found = [[host_code.Frame("")]] * len(listed)
        if reads_binaries and not is_plumbing(binary):
            found = host_code.frames_at(Path(binary), addresses, is_own(binary))
        for (place, address), frames in zip(listed, found, strict=True):
            places[place] = [Frame(*frame, binary, address) for frame in frames]
    return places


class Callers:
    def __init__(self, stream: Stream, first_id: int, reads_binaries: bool) -> None:
        """Only the run that made a stream may read the files that it names."""
        places, stacks = _places(stream, reads_binaries), defaultdict[int, list[Frame]](list)
        for stack, place in stream.table("Frame").tolist():
            stacks[stack] += places.get(place, [])
        kernels = {stream.strings[name] for name in np.unique(stream.table("Shape")["name"]).tolist()}

        self._ids: dict[tuple[int, Step], int] = {}
        leaves, lacks_lines = {}, False
        for stack, frames in stacks.items():
            scope, steps = NULL, steps_of(frames, kernels)
            for step in steps:
                scope = self._ids.setdefault((scope, step), first_id + len(self._ids))
            leaves[stack] = scope
            lacks_lines |= not any(step.line for step in steps) and any(
                is_own(frame.binary or "") for frame in frames
            )
        cause = _UNSEALED if not reads_binaries else _NO_LINES if host_code.can_read_lines() else _NO_TOOL
        self.remarks = [cause] * lacks_lines

        calls = stream.table("Caller")
        used, positions = np.unique(calls["stack"], return_inverse=True)
        order = np.argsort(calls["call"], kind="stable")
        self._calls = np.append(calls["call"][order], np.iinfo(np.uint64).max)
        self._scopes = np.array([leaves.get(stack, NULL) for stack in used.tolist()], np.int32)[
            positions[order]
        ]

    def scopes_of(self, calls: NDArray[np.uint64]) -> NDArray[np.int32]:
        positions = np.searchsorted(self._calls, calls)
        return np.where(self._calls[positions] == calls, self._scopes.take(positions, mode="clip"), NULL)

    def write_scopes(self, writer: TableWriter) -> None:
        each = np.arange(len(self._ids))
        columns = {
            "id": np.array(list(self._ids.values()), int),
            "parent": np.array([parent for parent, _ in self._ids], int),
            "line": np.array([step.line or NULL for _, step in self._ids], int),
        }
        names = Labels(each, [step.name for _, step in self._ids])
        files = Labels(each, [step.file or "" for _, step in self._ids])
        writer.write(
            "scopes", {**columns, "kind": Labels(each * 0, ["caller"]), "name": names, "file": files}
        )
