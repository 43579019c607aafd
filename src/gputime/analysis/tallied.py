"""Joins what `--instructions` and `--hotspots` counted to the code that the capture keeps."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.analysis.listings import ALL, Counts, Listing
from gputime.analysis.names import short_names
from gputime.capture.schema import HOTSPOTS, INSTRUCTIONS
from gputime.capture.store import Store
from gputime.vendors.elf import Damaged
from gputime.vendors.nvidia.code import sass
from gputime.vendors.nvidia.code.binary import Binary, read_binary
from gputime.vendors.nvidia.code.cubin import Function
from gputime.vendors.nvidia.tallies import STALL
from gputime.vendors.symbols import demangled

_MOST_INSTRUCTIONS = 1 << 24
_COUNTED = """
    WITH by_shape AS (
        SELECT process, shape, mangled_name, count(*) AS calls, count(measured.call) AS counted
        FROM launches LEFT JOIN measured USING (process, call) JOIN shapes USING (process, shape) GROUP BY ALL
    ), weights AS (
        SELECT *, calls / nullif(counted, 0) * sum(calls) OVER kernel
                  / sum(calls) FILTER (counted > 0) OVER kernel AS weight
        FROM by_shape WINDOW kernel AS (PARTITION BY mangled_name)
    )
    SELECT mangled_name, cubin, function, name, list(address), list(value), list(weight * value)
    FROM (SELECT * EXCLUDE (value), sum(value)::BIGINT AS value FROM tallies GROUP BY ALL)
    JOIN weights USING (process, shape) GROUP BY ALL
"""
_SAMPLED = """
    SELECT cubin, function, name, list(address), list(value)
    FROM (SELECT cubin, function, name, address, sum(value)::BIGINT AS value FROM tallies GROUP BY ALL)
    WHERE function NOT NULL GROUP BY ALL
"""
_LAUNCHES = """
    SELECT mangled_name, count(*), count(measured.call)
    FROM kernels LEFT JOIN measured USING (process, call) GROUP BY ALL
"""
_TIMES = "SELECT mangled_name, sum(gpu_ns) FROM kernels GROUP BY ALL"


def _spread(addresses: Sequence[int], values: Sequence[float]) -> Counts:
    positions = np.array(addresses) // sass.INSTRUCTION_BYTES
    if positions.max() >= _MOST_INSTRUCTIONS:
        raise ValueError("a count lies outside any function")
    counts = np.zeros(positions.max() + 1, np.int64)
    np.add.at(counts, positions, np.rint(values).astype(np.int64) if isinstance(values[0], float) else values)
    return counts


class _Listings(dict[tuple[str, int, str], Listing]):
    def __init__(self, stores: Iterable[Store]) -> None:
        self._binaries: dict[tuple[int, str], tuple[Binary, Function]] = {}
        for store in stores:
            for cubin, symbols in store.tallied_functions().items():
                with contextlib.suppress(Damaged):
                    binary = read_binary(store.code_of(cubin), cubin, symbols)
                    self._binaries |= {(cubin, one.symbol): (binary, one) for one in binary.functions}

    def __missing__(self, key: tuple[str, int, str]) -> Listing:
        kernel, cubin, symbol = key
        binary, function = self._binaries.get((cubin, symbol), (Binary([]), None))
        return self.setdefault(key, Listing(kernel, symbol, binary, function, cubin))

    def fill(self, names: Iterable[str], chosen: Iterable[Listing]) -> None:
        """What was not counted at an instruction did not happen there."""
        for listing in chosen:
            length, nothing = len(listing), np.zeros(0, np.int64)
            for name in {*names, *listing.counts}:
                counts = listing.counts.get(name, nothing)
                listing.counts[name] = np.pad(counts, (0, length - len(counts)))


def _add_counts(listings: _Listings, store: Store) -> None:
    for kernel, cubin, symbol, name, addresses, values, scaled in store.rows(_COUNTED):
        counts = listings[kernel, cubin, symbol].counts
        counts[name] = _spread(addresses, values)
        if name in ("warp", "thread"):
            counts[name + ALL] = _spread(addresses, scaled)
    everywhere = [set(process.tallied) for process in store.processes if process.tallied]
    names = set.intersection(*everywhere) if everywhere else set()
    listings.fill(names, listings.values())
    for listing in listings.values():
        listing.counts = {
            name: counts for name, counts in listing.counts.items() if name.removesuffix(ALL) in names
        }
        if {"uniform_branches", "divergent_branches"} <= names:
            listing.counts["branches"] = (
                listing.counts["uniform_branches"] + listing.counts["divergent_branches"]
            )


def _add_samples(listings: _Listings, store: Store) -> None:
    sampled: dict[tuple[int, str], Listing] = {}
    for cubin, symbol, name, addresses, values in store.rows(_SAMPLED):
        sampled[cubin, symbol] = listings[symbol, cubin, symbol]
        sampled[cubin, symbol].counts[name] = _spread(addresses, values)
    listings.fill([], sampled.values())
    for listing in sampled.values():
        stalls = [counts for name, counts in listing.counts.items() if name.startswith(STALL)]
        listing.counts["samples"] = np.sum(stalls, axis=0)
    samples: Counter[str] = Counter()
    for listing in sampled.values():
        samples[listing.kernel] += listing.total("samples")
    gpu_ns = dict(store.rows(_TIMES))
    for listing in sampled.values():
        if listing.kernel in gpu_ns:  # its time is shared out by its samples
            sample_ns = gpu_ns[listing.kernel] / samples[listing.kernel]
            listing.counts["time_ns"] = np.rint(listing.counts["samples"] * sample_ns).astype(np.int64)


def launches_counted(store: Store) -> dict[str, tuple[int, int]]:
    """Each kernel's launches in the run for --instructions, and how many of them were counted."""
    rows = store.runs[INSTRUCTIONS].rows(_LAUNCHES) if INSTRUCTIONS in store.runs else []
    return {symbol: (calls, counted) for symbol, calls, counted in rows}


def listings_of(store: Store) -> list[Listing]:
    """Of all the capture's runs, the weightiest first."""
    runs = {depth: store.runs[depth] for depth in (INSTRUCTIONS, HOTSPOTS) if depth in store.runs}
    listings = _Listings(runs.values())
    for depth, run in runs.items():
        (_add_counts if depth == INSTRUCTIONS else _add_samples)(listings, run)
    weights: dict[str, NDArray[Any]] = defaultdict(lambda: np.zeros(2))
    for listing in listings.values():
        weights[listing.kernel] -= (listing.total("time_ns"), listing.total("warp" + ALL))
    return sorted(
        listings.values(),
        key=lambda one: (*weights[one.kernel], one.kernel, one.cubin, one.symbol != one.kernel, one.symbol),
    )


def names_of(store: Store, listings: list[Listing]) -> dict[str, str]:
    """As the kernel table has them."""
    symbols = {symbol for (symbol,) in store.rows("SELECT DISTINCT mangled_name FROM shapes")}
    symbols |= {symbol for listing in listings for symbol in (listing.kernel, listing.symbol)}
    full_names = {symbol: demangled(symbol) for symbol in symbols}
    names = short_names(sorted(set(full_names.values())))
    return {symbol: names[full_name] for symbol, full_name in full_names.items()}
