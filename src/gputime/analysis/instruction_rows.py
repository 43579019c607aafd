"""The table `instructions`, a row for each of a listing's, and its sums by opcode and by line."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from gputime.analysis.listings import ALL, Listing
from gputime.capture.parquet import identifier
from gputime.capture.tables import table_from
from gputime.vendors.amd import disassembly
from gputime.vendors.nvidia.code import sass
from gputime.vendors.nvidia.code.opcodes import class_of
from gputime.vendors.nvidia.tallies import COUNTS, STALL

_SECTOR_BYTES = 32
_ACCESS_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
_DESCRIBING = {
    **dict.fromkeys(("kernel", "function", "arch"), "VARCHAR"),
    "address": "BIGINT",
    **dict.fromkeys(("opcode", "class", "sass", "file"), "VARCHAR"),
    "line": "INTEGER",
    **dict.fromkeys(("inlined_at", "source"), "VARCHAR"),
    "ptx_line": "INTEGER",
    "ptx": "VARCHAR",
}
_MEASURES = [
    *COUNTS.values(),
    "local_sectors_ideal",
    "branches",
    "taken_threads",
    "warp" + ALL,
    "thread" + ALL,
    "samples",
    "time_ns",
]
_KEYS = {
    "opcode": ["opcode", "class"],
    "line": ["file", "line", "inlined_at", "source"],
    "ptx": ["cubin", "ptx_line", "ptx"],
}


def _local_sectors_ideal(text: str, threads: int) -> int:
    """CUPTI has none: this is the bytes that were moved, in sectors."""
    suffixes = re.sub(r"^@\S+ ", "", text).partition(" ")[0].split(".")
    return -(
        -threads
        * next((_ACCESS_BYTES[part] for part in suffixes if part in _ACCESS_BYTES), 4)
        // _SECTOR_BYTES
    )


def _derived(texts: Sequence[str], counts: Mapping[str, list[int]]) -> dict[str, Sequence[int | None]]:
    derived: dict[str, Sequence[int | None]] = {}
    if {"thread_pred_on", "local_sectors"} <= counts.keys():
        derived["local_sectors_ideal"] = [
            sectors and min(_local_sectors_ideal(text, threads), sectors)
            for text, threads, sectors in zip(
                texts, counts["thread_pred_on"], counts["local_sectors"], strict=True
            )
        ]
    if {"thread_pred_on", "branches"} <= counts.keys():
        # A thread takes a branch if its predicates hold, except one that tests the warp's convergence.
        derived["taken_threads"] = [
            branches and (None if re.search(r"\.(DIV|CONV)|^\?", text) else threads)
            for text, threads, branches in zip(
                texts, counts["thread_pred_on"], counts["branches"], strict=True
            )
        ]
    return derived


def described(listing: Listing) -> dict[str, Sequence[Any]]:
    """The columns that need no run."""
    length = len(listing)
    frames, ptx = ([listing.frames(at, ptx) for at in range(length)] for ptx in (False, True))
    opcodes = [sass.mnemonic(text) for text in listing.texts]
    return {
        "address": list(map(listing.address, range(length))),
        "opcode": opcodes,
        "class": list(map(disassembly.class_of if listing.addresses else class_of, opcodes)),
        "sass": listing.texts,
        "file": [one[0].file if one else None for one in frames],
        "line": [one[0].line if one else None for one in frames],
        "inlined_at": [" ".join(f"{file}:{line}" for file, line, _ in one[1:]) or None for one in frames],
        "source": [listing.source(one[0]) if one else None for one in frames],
        "ptx_line": [one[0].line if one else None for one in ptx],
        "ptx": [listing.source(one[0]) if one else None for one in ptx],
    }


def instruction_rows(
    database: duckdb.DuckDBPyConnection,
    listings: Sequence[Listing],
    names: Mapping[str, str],
    by: str = "instruction",
) -> duckdb.DuckDBPyRelation:
    """The listings must have their texts. `names` has each kernel's short name."""
    present = {name for listing in listings for name in listing.counts}
    stalls = sorted(name for name in present if name.startswith(STALL))
    derivable = {"local_sectors_ideal", "taken_threads"} if "warp" in present else set()
    measures = [name for name in _MEASURES if name in present | derivable] + stalls

    def batch(listing: Listing) -> dict[str, Sequence[Any]]:
        same = {
            "kernel": names[listing.kernel],
            "function": listing.symbol,
            "arch": listing.function and listing.function.arch,
            "mangled_name": listing.kernel,
            "cubin": listing.cubin,
            **dict.fromkeys(stalls if "samples" in listing.counts else (), 0),
        }
        counts = {name: values.tolist() for name, values in listing.counts.items()}
        repeated = {name: [value] * len(listing) for name, value in same.items()}
        return {**repeated, **described(listing), **counts, **_derived(listing.texts, counts)}

    types = {**_DESCRIBING, **dict.fromkeys(measures, "BIGINT"), "mangled_name": "VARCHAR", "cubin": "BIGINT"}
    rows = table_from(database, "instructions", types, map(batch, listings))
    if by not in _KEYS:
        return rows
    sums = ", ".join(f"sum({identifier(name)})::BIGINT AS {identifier(name)}" for name in measures)
    return database.sql(
        f"SELECT kernel, {', '.join(_KEYS[by])}, count(*) AS instructions, {sums}, mangled_name "
        "FROM instructions GROUP BY ALL ORDER BY min(rowid)"
    )
