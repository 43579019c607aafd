"""The source view: each line above its SASS and PTX, with a bar for one measure."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np

from gputime import units
from gputime.analysis.hotspots import stalls_at
from gputime.analysis.listings import Listing
from gputime.analysis.source_tree import Line, measures_of, tree_of
from gputime.vendors.nvidia.code.lines import Frame
from gputime.views.hotspot_table import stall_words
from gputime.views.terminal import bar, printable, wrapped

NO_LINES = (
    "It has no source lines. Compile with -lineinfo: nvcc -lineinfo, or among the options of NVRTC and of "
    "CuPy's RawKernel. A library's kernels come without."
)
_NO_PTX = "Its cubin holds no PTX. nvcc -lineinfo puts it there."
_BAR = 4
_MOST_CONTEXT = 4
# An instruction with less of the heat gets no remark.
_NOTABLE_SHARE = 0.02


def _remarks_at(listing: Listing, position: int, notable_samples: float) -> Iterator[str]:
    counts = {name: int(values[position]) for name, values in listing.counts.items()}
    if warp := counts.get("warp"):
        for name in ("global_sectors", "shared_wavefronts"):
            if counts.get(name, 0) > counts.get(f"{name}_ideal", np.inf):
                taken, needed = counts[name] / warp, counts[f"{name}_ideal"] / warp
                yield f"{taken:.3g} {name.partition('_')[2]} a request, {needed:.3g} needed"
        if divergent := counts.get("divergent_branches"):
            yield f"diverges {divergent:,} of {warp:,} times"
    if counts.get("samples", 0) > notable_samples:
        yield stall_words(stalls_at(listing, [position]))


def remarks_on(listing: Listing) -> dict[int, str]:
    """By position."""
    notable_samples, counts = _NOTABLE_SHARE * listing.total("samples"), listing.counts
    suspect = counts.get("samples", np.zeros(len(listing))) > notable_samples
    for name in {"global_sectors", "shared_wavefronts", "divergent_branches"} & counts.keys():
        suspect |= counts[name] > 0
    positions = np.flatnonzero(suspect).tolist()
    return {at: text for at in positions if (text := "; ".join(_remarks_at(listing, at, notable_samples)))}


def doubts_about(listing: Listing) -> list[str]:
    if not listing.function:
        return []
    files = sorted(listing.binary.remarks.keys() & listing.function.files())
    no_lines = "It has no source lines. Compile with -g." if listing.addresses else NO_LINES
    return [no_lines] * (not listing.function.lines) + [
        f"{name} {listing.binary.remarks[name]}." for name in files
    ]


class _Page:
    def __init__(self, listing: Listing, by: str, heat: str | None, width: int) -> None:
        self.listing, self.by, self.width = listing, by, width
        self.root = tree_of(listing, by)
        self.heat = measures_of(listing).get(heat, np.zeros(len(listing), np.int64)) if heat else None
        self.show = units.duration if heat == "time_ns" else units.quantity
        self.total = 1 if self.heat is None else max(int(self.heat.sum()), 1)
        self.remarks = remarks_on(listing)
        self.blank = " " * len(self._heat([]))
        self.sass_width = max(map(len, listing.texts), default=0)
        ptx_width = max((len(self._ptx(position)) for position in self.root.all), default=0)
        self.beside = len(self.blank) + 14 + self.sass_width + ptx_width <= width

    def _heat(self, positions: Sequence[int]) -> str:
        if self.heat is None:
            return ""
        value = int(self.heat[positions].sum()) if positions else 0
        share, figure = (units.percent(value / self.total), self.show(value)) if value else ("", "")
        return f"{bar(value / self.total, _BAR)} {share:>4} {figure:>7} {self._lanes(positions)}"

    def _lanes(self, positions: Sequence[int]) -> str:
        counts = self.listing.counts
        if "thread" not in counts:
            return ""
        warp, thread = (int(counts[name][list(positions)].sum()) for name in ("warp", "thread"))
        return f"{thread / warp:2.0f} " if warp else "   "

    def _ptx(self, position: int) -> str:
        frames = self.listing.frames(position, ptx=True)
        return (
            printable(" ".join((self.listing.source(frames[0]) or "").split()).strip("{}")) if frames else ""
        )

    def _instructions(self, positions: Sequence[int], indent: str) -> Iterator[str]:
        last_ptx, lead = "", f"{self.blank}{indent}"
        for position in positions:
            ptx = self._ptx(position) if self.by == "line" else ""
            fresh, last_ptx = ptx * (ptx != last_ptx), ptx
            if fresh and not self.beside:
                yield f"{lead} ptx {fresh}"
            frame = self.listing.own_frame(position) if self.by == "instruction" else None
            side = f"{PurePath(frame.file).name}:{frame.line}" if frame else fresh * self.beside
            text = self.listing.texts[position].ljust(self.sass_width - len(indent) + 7)
            yield printable(
                f"{self._heat([position])}{indent}{self.listing.address(position):04x} {text}  {side}"
            ).rstrip()
            yield from wrapped(self.remarks.get(position, ""), self.width, f"{lead}     ↳ ")

    def _source(self, frame: Frame, heat: str, depth: int, label: str = "") -> str:
        text = self.listing.source(frame) or ""
        if depth:
            return printable(f"{heat}{'':>5}{'  ' * depth}{label}:{frame.line}  {text.strip()}").rstrip()
        return printable(f"{heat}{frame.line:>5}  {text}").rstrip()

    def lines(self, parent: Line, depth: int = 0) -> Iterator[str]:
        if depth:
            yield from self._instructions(parent.own, " " * (5 + 2 * depth))
        before = Frame("", 0, 0)
        for frame, line in sorted(parent.inlined.items()):
            if depth == 0 and frame.file != before.file and self.by == "line":
                yield printable(f"{self.blank}{frame.file}")
            elif depth == 0 and self.by == "line" and frame.line - before.line <= _MOST_CONTEXT + 1:
                between = (frame._replace(line=number) for number in range(before.line + 1, frame.line))
                yield from (self._source(one, self.blank, 0) for one in between if self.listing.source(one))
            yield self._source(frame, self._heat(line.all), depth, PurePath(frame.file).name)
            yield from self.lines(line, depth + 1)
            before = frame

    def unclaimed(self) -> Iterator[str]:
        if self.root.own and self.root.inlined:
            yield f"{self._heat(self.root.own)}With no line, such as the compiler's own routines:"
        yield from self._instructions(self.root.own, " " * 7 * bool(self.root.inlined))


def source_lines(listing: Listing, by: str, heat: str | None, width: int) -> Iterator[str]:
    """By "line", "ptx" or "instruction". The listing must have its texts."""
    page = _Page(listing, by, heat, width)
    yield from page.lines(page.root)
    yield from page.unclaimed()
    lacks_ptx = by == "ptx" and not page.root.inlined and (not listing.function or listing.function.lines)
    for doubt in [_NO_PTX] * bool(lacks_ptx) + doubts_about(listing):
        yield from wrapped(doubt, width, "! ")
