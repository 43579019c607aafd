"""`gputime report --by opcode|line|ptx|instruction`, and the table `instructions` of `query`."""

import itertools
from collections.abc import Container, Iterator, Mapping
from typing import TextIO

from gputime import units
from gputime.analysis.instruction_rows import instruction_rows
from gputime.analysis.listings import ALL, Listing, add_texts
from gputime.analysis.source_tree import heat_named
from gputime.analysis.tallied import launches_counted, listings_of, names_of
from gputime.capture.store import Store
from gputime.cli.output import complain, width_of
from gputime.errors import GputimeError
from gputime.views.instruction_table import opcode_lines
from gputime.views.rows import write_rows
from gputime.views.source_view import source_lines
from gputime.views.terminal import labelled

# Without --kernel, the source view stops after the kernel that passes this many.
_SCREEN_INSTRUCTIONS = 500


def add_instructions_table(store: Store) -> None:
    listings = listings_of(store)
    add_texts(listings)
    instruction_rows(store.database, listings, names_of(store, listings))


def _first_kernels(listings: list[Listing]) -> list[Listing]:
    shown: list[Listing] = []
    for _, of_kernel in itertools.groupby(listings, key=lambda listing: listing.kernel):
        if sum(map(len, shown)) < _SCREEN_INSTRUCTIONS:
            shown += of_kernel
    return shown


def _view(
    listings: list[Listing],
    names: Mapping[str, str],
    counted: Mapping[str, tuple[int, int]],
    by: str,
    heat: str,
    width: int,
) -> Iterator[str]:
    for number, listing in enumerate(listings):
        calls, launches = counted.get(listing.kernel, (0, 0))
        estimated = heat == "time_ns" or (heat.endswith(ALL) and launches < calls)
        parts = [
            names[listing.symbol]
            + f", called by {names[listing.kernel]}" * (listing.symbol != listing.kernel),
            listing.function.arch if listing.function else "its code was not saved",
            f"{launches:,} of {units.count(calls, 'launch', 'launches')} counted" if launches else "",
            units.count(listing.total("samples"), "sample") if "samples" in listing.counts else "",
            f"heat: {heat}{' (estimated)' * estimated}{', then active lanes' * ('thread' in listing.counts)}",
        ]
        yield from [
            *[""] * (number > 0),
            *labelled("", parts, width),
            *source_lines(listing, by, heat, width),
        ]


def show_code(
    store: Store, symbols: Container[str] | None, by: str, heat: str | None, form: str, out: TextIO
) -> None:
    everything = listings_of(store)
    listings = [listing for listing in everything if symbols is None or listing.kernel in symbols]
    if not listings:
        raise GputimeError(
            f"--by {by} needs kernels that --instructions or --hotspots has measured. Record with one of "
            "them; gputime report says why a kernel was not measured."
        )
    names, counted, heat = names_of(store, everything), launches_counted(store), heat_named(everything, heat)
    is_view = form == "text" and by != "opcode"
    shown = _first_kernels(listings) if is_view and symbols is None else listings
    add_texts(shown)
    if is_view:
        lines = [*_view(shown, names, counted, by, heat, width_of(out))]
        if rest := len({listing.kernel for listing in listings[len(shown) :]}):
            lines += ["", f"and {units.count(rest, 'more kernel')}: choose with --kernel REGEX"]
    else:
        rows = instruction_rows(store.database, listings, names, by)
        chosen = [counted[kernel] for kernel in {listing.kernel for listing in listings} & counted.keys()]
        calls, launches = (sum(pair[side] for pair in chosen) for side in (0, 1))
        note = f"warp and thread are of {launches:,} of {units.count(calls, 'launch', 'launches')}."
        if form != "text":
            if launches < calls:
                complain(f"{note} The columns for all launches are estimates.")
            return write_rows(store.database, rows, form, out)
        lines = [*([note, ""] if calls else []), *opcode_lines(store.database, rows, launches == calls)]
    out.writelines(f"{line}\n" for line in lines)
