"""`gputime report` and `gputime query`."""

import json
import os
import re
from pathlib import Path
from typing import TextIO

import duckdb

from gputime.analysis.gaps import gaps_of
from gputime.analysis.kernels import matching
from gputime.analysis.launches import launches_of
from gputime.analysis.measured import RAN_ALONE
from gputime.analysis.ranges import narrow_to_range
from gputime.analysis.sms import sm_rows
from gputime.analysis.summary import narrow_summary_to_range, summarise
from gputime.capture import folder
from gputime.capture.schema import COUNTERS, DEFAULT, HOTSPOTS, INSTRUCTIONS
from gputime.capture.store import Store
from gputime.cli.output import complain, destination, width_of
from gputime.errors import GputimeError
from gputime.loading import opened
from gputime.views.instruction_table import sm_lines
from gputime.views.rows import summary_rows, write_rows
from gputime.views.screen import screen

_LISTINGS = ("line", "ptx", "instruction")


def _warn_of_gaps(store: Store) -> None:
    """For output that has no place of its own for them."""
    for gap in gaps_of(store):
        complain(f"Incomplete capture. {gap}")
    if store.ran_alone:
        complain(RAN_ALONE)


def _show_logs(store: Store, out: TextIO) -> None:
    """As the run wrote them, or else as the environment asks."""
    from gputime.log.request import LogRequest, request_in
    from gputime.views.legacy import write_logs

    config = store.recording.log_config
    write_logs(store, request_in(os.environ, complain) if config is None else LogRequest(config), out.buffer)


def show_report(
    capture: Path | None,
    by: str | None,
    pattern: str | None,
    in_range: str | None,
    heat: str | None,
    form: str,
    output: Path | None,
) -> None:
    by = by or ("line" if heat is not None else None)
    if heat is not None and by not in _LISTINGS:
        raise GputimeError(f"--heat is for --by {', '.join(_LISTINGS)}. Leave it out, or choose one of them.")
    if form == "legacy" and (by or pattern is not None):
        raise GputimeError("--format legacy has every launch and copy. Leave out --by and --kernel.")
    if by == "idle" and (pattern, in_range) != (None, None):
        raise GputimeError("--by idle is of the whole run. Leave out --kernel and --range.")
    with opened(capture or folder.newest(Path())) as store, destination(output) as out:
        symbols = None if pattern is None else matching(store, pattern)
        if in_range is not None and store.runs.keys() - {DEFAULT, COUNTERS}:
            raise GputimeError(
                "The counts of instructions are not kept by range. Give --range when you record."
            )
        if by not in (None, "kernel") or form in ("csv", "legacy"):
            _warn_of_gaps(store)
        if by in ("range", "caller", "idle"):
            from gputime.cli.parts_report import show_idle, show_tree

            return (
                show_idle(store, form, out)
                if by == "idle"
                else show_tree(store, by, symbols, in_range, form, out)
            )
        if in_range is not None and (by == "launch" or form == "legacy"):
            narrow_to_range(store, in_range)
        if form == "legacy":
            return _show_logs(store, out)
        if by in ("opcode", *_LISTINGS):
            from gputime.cli.code_report import show_code

            return show_code(store, symbols, by or "", heat, form, out)
        if by == "launch":
            return write_rows(store.database, launches_of(store, symbols), form, out)
        summary = summarise(store)
        if in_range is not None:
            narrow_summary_to_range(summary, store, in_range)
        if symbols is not None:
            summary.narrow_to(symbols)
        if by == "sm" and form == "text":
            out.writelines(f"{line}\n" for line in sm_lines(sm_rows(store.database, summary), width_of(out)))
        elif by == "sm":
            write_rows(store.database, sm_rows(store.database, summary), form, out)
        elif form == "json":
            out.write(json.dumps(summary, default=vars, indent=2) + "\n")
        elif form == "csv":
            write_rows(store.database, summary_rows(store.database, summary), form, out)
        else:
            out.write(screen(summary, width_of(out), whole=by == "kernel" or symbols is not None))


def prepare_query(store: Store, sql: str) -> None:
    has_code = store.runs.keys() & {INSTRUCTIONS, HOTSPOTS}
    if has_code and re.search(r"\binstructions\b", sql, re.IGNORECASE):  # it takes a disassembly
        from gputime.cli.code_report import add_instructions_table

        add_instructions_table(store)


def show_query(capture: Path, sql: str, form: str) -> None:
    with opened(capture) as store, destination(None) as out:
        _warn_of_gaps(store)
        prepare_query(store, sql)
        try:
            if (rows := store.sql(sql)) is not None:  # a statement such as COPY gives no rows
                write_rows(store.database, rows, form, out)
        except duckdb.Error as error:
            cause = " ".join(str(error).partition("\n\nLINE")[0].split()).rstrip(".")
            tables = (
                "The tables are kernels, copies, calls, ranges, scopes, allocations, samples, "
                "counter_samples, metrics and, after --instructions or --hotspots, instructions; DESCRIBE "
                "kernels lists a table's columns."
            )
            raise GputimeError(f"The query failed. {cause}. {tables}") from error
