"""`gputime report` on a job: its progress bar, and `--by rank`."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

import click

from gputime.analysis.merging import Part
from gputime.analysis.results import Rank, Summary
from gputime.capture.store import Store
from gputime.errors import GputimeError
from gputime.views.ranks import rank_sections
from gputime.views.rows import table_of, write_rows
from gputime.views.screen import headline
from gputime.views.terminal import labelled

# Fewer are done before a bar could be read.
_FEWEST_HOSTS = 4


def with_a_bar(parts: Iterable[Part], hosts: int) -> Iterator[Part]:
    if hosts < _FEWEST_HOSTS or not sys.stderr.isatty():
        yield from parts
        return
    with click.progressbar(parts, hosts, "Hosts", show_pos=True, file=sys.stderr) as shown:
        yield from shown


def show_ranks(store: Store, summary: Summary, form: str, width: int, out: TextIO) -> None:
    if not summary.ranks:
        raise GputimeError("This capture has no ranks. Record a job, as in: mpirun -n 4 gputime ./app")
    if not store.recording.timed:
        raise GputimeError("--instructions records no times to compare ranks by. Record a plain run.")
    if form != "text":
        names = [field.name for field in dataclasses.fields(Rank)]
        columns = {name: [getattr(rank, name) for rank in summary.ranks] for name in names}
        return write_rows(store.database, table_of(store.database, columns), form, out)
    sections = [labelled("gputime: ", headline(summary), width), *rank_sections(summary, width)]
    out.write("\n\n".join(map("\n".join, sections)) + "\n")
