"""`gputime report` and `gputime query`."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import duckdb

from gputime.analysis.depths import NOT_BY_TIME
from gputime.analysis.gaps import gaps_of
from gputime.analysis.kernels import matching
from gputime.analysis.launches import launches_of
from gputime.analysis.measured import RAN_ALONE
from gputime.analysis.ranges import narrow_to_range
from gputime.analysis.ranks import clock_remarks
from gputime.analysis.sms import sm_rows
from gputime.analysis.stretch import narrow_to_stretch, stretch_of
from gputime.analysis.summary import narrowed_summary
from gputime.capture import folder
from gputime.capture.store import Store
from gputime.cli.job_report import show_ranks, with_a_bar
from gputime.cli.output import complain, destination, width_of
from gputime.errors import GputimeError
from gputime.hosts import summary_of
from gputime.loading import opened
from gputime.views.instruction_table import sm_lines
from gputime.views.rows import summary_rows, write_rows
from gputime.views.screen import screen

_OF_THE_SUMMARY, _PLAIN = (None, "kernel", "rank"), ("text", "json", "csv")
_LISTINGS = ("line", "ptx", "instruction")
# With their files' suffixes, for when stdout is a terminal.
_EXPORTS = {"html": ".html", "perfetto": ".pftrace"}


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


def _check(by: str | None, pattern: str | None, in_range: str | None, heat: str | None, form: str) -> None:
    if heat is not None and by not in _LISTINGS:
        raise GputimeError(f"--heat is for --by {', '.join(_LISTINGS)}. Leave it out, or choose one of them.")
    if form == "legacy" and (by or pattern is not None):
        raise GputimeError("--format legacy has every launch and copy. Leave out --by and --kernel.")
    if form in _EXPORTS and by:
        raise GputimeError(f"--format {form} has all its views. Leave out --by and --heat.")
    if by in ("idle", "rank") and (pattern, in_range) != (None, None):
        raise GputimeError(f"--by {by} is of the whole run. Leave out --kernel and --range.")


def show_report(
    captures: Sequence[Path],
    by: str | None,
    pattern: str | None,
    in_range: str | None,
    from_s: float | None,
    to_s: float | None,
    heat: str | None,
    form: str,
    output: Path | None,
    scheduler: str | None,
) -> None:
    by, stretch = by or ("line" if heat is not None else None), stretch_of(from_s, to_s)
    _check(by, pattern, in_range, heat, form)
    if stretch and by in ("opcode", *_LISTINGS):
        raise GputimeError(NOT_BY_TIME)
    if scheduler and (stretch or in_range is not None or by not in _OF_THE_SUMMARY or form not in _PLAIN):
        raise GputimeError("--scheduler is for the summary, --by kernel and --by rank, of the whole run.")
    capture, *more = captures or [folder.newest(Path())]
    if is_named_here := form in _EXPORTS and output is None and sys.stdout.isatty():
        output = Path(capture.resolve().name + _EXPORTS[form])
    with opened(capture, more=more) as store, destination(output) as out:
        if stretch:
            narrow_to_stretch(store, *stretch)
        symbols = None if pattern is None else matching(pattern, store)
        if form == "html":
            store.recording.warnings += clock_remarks(store)
        for remark in clock_remarks(store) if stretch or by == "launch" or form == "perfetto" else ():
            complain(remark)
        _show(store, by, symbols, in_range, heat, form, out, scheduler)
    if is_named_here:
        complain(f"Saved {output}")


def _show(
    store: Store,
    by: str | None,
    symbols: set[str] | None,
    in_range: str | None,
    heat: str | None,
    form: str,
    out: TextIO,
    scheduler: str | None,
) -> None:
    if in_range is not None and store.has_code:
        raise GputimeError("The counts of instructions are not kept by range. Give --range when you record.")
    if by not in (None, "kernel") or form in ("csv", "legacy", "perfetto"):
        _warn_of_gaps(store)
    if form in _EXPORTS:
        from gputime.cli.exports import write_page, write_perfetto

        return (write_page if form == "html" else write_perfetto)(store, symbols, in_range, out)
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
    if in_range is not None or store.stretch:
        summary = narrowed_summary(store, symbols, in_range)
    else:
        summary = summary_of(store, scheduler, with_a_bar)
        if symbols is not None:
            summary.narrow_to(symbols)
    if by == "rank":
        show_ranks(store, summary, form, width_of(out), out)
    elif by == "sm" and form == "text":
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
    if store.has_code and re.search(r"\binstructions\b", sql, re.IGNORECASE):  # it takes a disassembly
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
