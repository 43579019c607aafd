"""`gputime doctor`."""

import json

from gputime.cli.output import destination, width_of
from gputime.cli.run import starting_environment
from gputime.doctor import run_checks
from gputime.views.terminal import wrapped


def show_doctor(form: str) -> None:
    checks = run_checks(starting_environment())
    with destination(None) as out:
        if form == "json":
            out.write(json.dumps({"checks": checks}, default=vars, indent=2) + "\n")
            return
        for check in checks:
            lead = f"{'ok' if check.ok else 'no':<4}{check.name:<15}"
            lines = wrapped(check.detail, width_of(out), lead)
            lines += wrapped(f"Fix: {check.fix}" if check.fix else "", width_of(out), " " * len(lead))
            out.write("\n".join(lines) + "\n")
