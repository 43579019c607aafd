"""`gputime report --by range|caller|idle`."""

from collections.abc import Collection
from typing import TextIO

from gputime.analysis.activity import timing_of
from gputime.analysis.idle import causes_of
from gputime.analysis.ranges import narrow_to_range
from gputime.analysis.scopes import CALLER, RANGE, Tree
from gputime.capture.store import Store
from gputime.cli.output import complain
from gputime.errors import GputimeError
from gputime.views.parts import idle_lines, idle_rows, tree_lines, tree_rows
from gputime.views.rows import write_rows


def show_tree(
    store: Store, kind: str, symbols: Collection[str] | None, in_range: str | None, form: str, out: TextIO
) -> None:
    if kind == CALLER and not store.recording.callers:
        raise GputimeError("This capture has no callers. Record it with: gputime --callers PROGRAM")
    if kind == RANGE and not store.has("ranges"):
        complain(
            "The program marked no ranges. Mark some with NVTX or gputime.range, or record with --callers."
        )
    if kind == CALLER:
        for remark in store.remarks:
            complain(remark)
    span = timing_of(store).span
    if in_range is not None:
        narrow_to_range(store, in_range)
    tree, timed = Tree(store, kind, span, symbols), store.recording.timed
    if form == "text":
        out.writelines(f"{line}\n" for line in tree_lines(tree, timed))
    else:
        write_rows(store.database, tree_rows(store.database, tree, timed), form, out)


def show_idle(store: Store, form: str, out: TextIO) -> None:
    if not store.recording.timed or store.ran_alone:
        raise GputimeError(
            f"--{store.recording.depth} makes idle time of its own. Record the program without it."
        )
    works, span, _ = timing_of(store)
    blamed = [(key, work.activity(span), causes_of(store, key, work, span)) for key, work in works.items()]
    if form != "text":
        write_rows(store.database, idle_rows(store.database, blamed), form, out)
    else:
        out.writelines(f"{line}\n" for line in [*idle_lines(blamed)] or ["No GPU was used."])
