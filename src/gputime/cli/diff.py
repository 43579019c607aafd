"""`gputime diff`."""

import gc
import json
import math
from pathlib import Path

from gputime import units
from gputime.analysis.comparison import Comparison, compare
from gputime.cli.output import complain, destination, width_of
from gputime.errors import GputimeError
from gputime.loading import blamed_on, opened
from gputime.views.comparison import comparison_lines, comparison_rows
from gputime.views.rows import write_rows


def _judge(comparison: Comparison, percent: float) -> None:
    total = comparison.total
    slower = [f"{one.name} ({one.change:+.1%})" for one in comparison.kernels if one.exceeds(percent / 100)]
    slower += (
        [f"all kernels together ({total.change:+.1%})"] if total and total.exceeds(percent / 100) else []
    )
    if slower:
        raise GputimeError(f"Slower by more than {percent:g}%: {units.some(slower, 5)}.", exit_code=1)
    if comparison.doubts:
        raise GputimeError(f"--fail-above cannot rule out a regression. {comparison.doubts[0]}")


def show_diff(before: Path, after: Path, fail_above: float | None, pattern: str | None, form: str) -> None:
    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise GputimeError(f"--fail-above is {fail_above:g}. Give a percentage of 0 or more, such as 5.")
    gc.disable()  # with 100,000 variants it takes half the time, and finds nothing
    either = blamed_on(f"{before} or {after}")
    with opened(before) as old, opened(after) as new, either, destination(None) as out:
        comparison = compare(old, new, pattern)
        if form == "json":
            out.write(json.dumps(comparison, default=vars, indent=2) + "\n")
        elif form == "csv":
            for note in comparison.warnings + comparison.doubts:
                complain(note)
            write_rows(new.database, comparison_rows(new.database, comparison), form, out)
        else:
            out.writelines(
                f"{line}\n" for line in comparison_lines(comparison, width_of(out), pattern is not None)
            )
    if fail_above is not None:
        _judge(comparison, fail_above)
