"""The page's data on instructions, and the lines that they came from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gputime.analysis.listings import ALL, Listing, is_library
from gputime.analysis.source_tree import measures_of, tree_of
from gputime.vendors.nvidia.code import sass
from gputime.vendors.nvidia.code.lines import PTX_TEXT, Frame
from gputime.vendors.nvidia.code.opcodes import class_of
from gputime.vendors.nvidia.tallies import STALL, in_words
from gputime.views.html.document import packed
from gputime.views.source_view import doubts_about, remarks_on
from gputime.views.terminal import printable

# A page gets passed on, so it has only the lines with instructions, and those near them.
_CONTEXT_LINES = 4
_MEASURES = {
    "time_ns": "Time (estimated)",
    "samples": "Samples",
    "warp": "Warp instructions",
    "thread": "Thread instructions",
    "thread_pred_on": "Thread instructions not predicated off",
    "idle_lanes": "Idle lanes",
    "divergent_branches": "Divergent branches",
    "global_sectors": "Global sectors",
    "excess_sectors": "Excess global sectors",
    "local_sectors": "Local sectors",
    "shared_wavefronts": "Shared wavefronts",
    "excess_wavefronts": "Excess shared wavefronts",
}


def _lines(listing: Listing, frames: Sequence[Iterable[Frame]]) -> tuple[list[Any], list[list[int]]]:
    """Rows of file, number and text; and for each instruction, the rows of its frames."""
    used: dict[str, set[int]] = defaultdict(set)
    for frame in {frame for chain in frames for frame in chain}:
        used[frame.file].add(frame.line)
    rows: dict[tuple[str, int], str] = {}
    for file in sorted(used, key=lambda file: (is_library(file), file)):
        near = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
        for line in sorted({line + step for line in used[file] for step in near}):
            text = listing.source(Frame(file, line, 0))
            if line in used[file] or (text is not None and (text.strip() or not file.startswith(PTX_TEXT))):
                rows[file, line] = printable(text or "")
    numbers = {place: number for number, place in enumerate(rows)}
    return (
        [(printable(file), line, text) for (file, line), text in rows.items()],
        [sorted({numbers[frame.file, frame.line] for frame in chain}) for chain in frames],
    )


def _opcodes(listing: Listing) -> dict[str, Any]:
    measure, counts = "warp" + ALL if "warp" in listing.counts else "samples", Counter[str]()
    for text, count in zip(listing.texts, listing.counts[measure].tolist(), strict=True):
        counts[sass.mnemonic(text)] += count
    return {
        "measure": measure,
        "counts": [(name, class_of(name), count) for name, count in (+counts).items()],
    }


def _contents(listing: Listing, name: str) -> dict[str, Any]:
    length, measures = len(tree_of(listing, "instruction").all), measures_of(listing)
    titles = _MEASURES | {
        name: f"Samples {in_words(name.removeprefix(STALL))}"
        for name in sorted(measures)
        if name.startswith(STALL)
    }
    source, source_of = _lines(listing, [listing.frames(at) for at in range(length)])
    ptx, ptx_of = _lines(listing, [listing.frames(at, ptx=True)[:1] for at in range(length)])
    return {
        "name": printable(name),
        "arch": listing.function and listing.function.arch,
        "sass": listing.texts[:length],
        "source": source,
        "source_of": source_of,
        "ptx": ptx,
        "ptx_of": ptx_of,
        "remarks": remarks_on(listing),
        "doubts": list(map(printable, doubts_about(listing))),
        "opcodes": _opcodes(listing),
        "measures": [
            (name, title, measures[name][:length].tolist())
            for name, title in titles.items()
            if name in measures and measures[name].any()
        ],
    }


def code_data(
    listings: Sequence[Listing], names: Mapping[str, str], left_out: Iterable[str]
) -> Iterator[str]:
    """The listings must have their texts. Each is unpacked only when it is shown."""
    for listing in listings:
        yield packed("listing", _contents(listing, names[listing.symbol]))
    yield packed(
        "code",
        {
            "kernels": [listing.kernel for listing in listings],
            "left_out": sorted(left_out),
            "instruction_bytes": sass.INSTRUCTION_BYTES,
        },
    )
