"""gputime.profile() around training steps, and launches after it. Usage: block_cost.py [ROUNDS]"""

import re
import sys

from harness import Figures, compare, in_scratch_folder, timed, under_gputime
from peers import WORKLOADS, Command

LOAD = [sys.executable, str(WORKLOADS / "blocks.py")]


def measure(command: Command) -> Figures:
    output = timed(command).output
    figures = {name: float(value) for name, value in re.findall(r"^(u?s [a-z ]+) ([\d.]+)$", output, re.M)}
    return figures | {"ms fastest step": float(re.findall(r"\(min ([\d.]+)\)", output)[0])}


if __name__ == "__main__":
    with in_scratch_folder():
        variants = {
            "profile()": lambda: measure([*LOAD, "gputime"]),
            "sampling=False": lambda: measure([*LOAD, "unsampled"]),
            "torch.profiler": lambda: measure([*LOAD, "torch"]),
            "a plain run": lambda: measure(under_gputime([*LOAD, "none"])),
            "--callers": lambda: measure(under_gputime([*LOAD, "none"], "--callers")),
        }
        compare(variants, int(sys.argv[1]) if len(sys.argv) > 1 else 3)
