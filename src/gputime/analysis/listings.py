"""A function's instructions, each with its source lines and whatever was counted at it."""

import bisect
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gputime.errors import GputimeError
from gputime.vendors.nvidia.code import sass
from gputime.vendors.nvidia.code.binary import Binary
from gputime.vendors.nvidia.code.cubin import Function
from gputime.vendors.nvidia.code.lines import Frame, Frames
from gputime.vendors.nvidia.code.opcodes import padding_of

Counts = NDArray[np.int64]
# Marks a count as being for all of a kernel's launches: each shape's measured ones stand for the rest.
ALL = "_all_launches"
_LIBRARY = re.compile(r"/(cuda[^/]*|rocm[^/]*|nvidia|usr|hpc_sdk|cupy)/(.*/)?include/|/triton/language/")


def is_library(file: str) -> bool:
    return bool(_LIBRARY.search(file))


@dataclass
class Listing:
    kernel: str
    symbol: str
    binary: Binary
    function: Function | None  # None if its code was not kept
    cubin: int | None = None
    counts: dict[str, Counts] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)  # see add_texts
    addresses: Sequence[int] = ()  # where instructions differ in length, as AMD's do

    def __len__(self) -> int:
        kept = len(self.function.code) // sass.INSTRUCTION_BYTES if self.function else 0
        return max([kept, len(self.addresses), *map(len, self.counts.values())])

    @property
    def padding(self) -> int:
        return padding_of(self.function.code) if self.function else 0

    def address(self, position: int) -> int:
        return self.addresses[position] if self.addresses else position * sass.INSTRUCTION_BYTES

    def total(self, name: str) -> int:
        return int(self.counts[name].sum()) if name in self.counts else 0

    def frames(self, position: int, ptx: bool = False) -> Frames:
        """The innermost first."""
        table = (self.function.ptx_lines if ptx else self.function.lines) if self.function else []
        after = bisect.bisect_right(table, self.address(position), key=lambda row: row[0])
        return table[after - 1][1] if after else ()

    def own_frame(self, position: int) -> Frame | None:
        """The innermost that is not in a library's header."""
        frames = self.frames(position)
        own = (frame for frame in frames if not is_library(frame.file))
        return next(own, frames[-1] if frames else None)

    @functools.cached_property
    def _lines(self) -> dict[str, list[str]]:
        return {name: text.split("\n") for name, text in self.binary.sources.items()}

    def source(self, frame: Frame) -> str | None:
        lines = self._lines.get(frame.file, [])
        return lines[frame.line - 1].expandtabs(4).rstrip() if 0 < frame.line <= len(lines) else None


def add_texts(listings: Sequence[Listing]) -> None:
    """Disassembles them, all at once."""
    kept = [(listing, listing.function) for listing in listings if listing.function]
    found = sass.disassembled([(function.arch, function.code) for _, function in kept])
    for (listing, function), texts in zip(kept, found, strict=True):
        if texts is None:
            raise GputimeError(sass.REFUSED.format(function.arch))
        listing.texts = texts
    for listing in listings:
        listing.texts += [sass.UNNAMED] * (len(listing) - len(listing.texts))
