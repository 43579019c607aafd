"""launch.cu: time a launch, time to the table, and bytes a launch. Usage: launch_cost.py [ROUNDS]"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from gputime.record.environment import arming_for_logs
from harness import (
    Figures,
    build,
    capture_bytes,
    compare,
    in_scratch_folder,
    require_launches,
    timed,
    under_floor,
    under_gputime,
)
from peers import Command, nsys_command, nsys_stats_command

LAUNCHES = 301_000
LOAD = ["./launch"]


def measure(command: Command) -> Figures:
    result = timed(command)
    times = {
        f"us {kind}": float(us) for kind, us in re.findall(r"(plain|graph|threads) ([\d.]+)", result.output)
    }
    return {"s to table": result.wall_s, **times}


def with_gputime(load: Command = LOAD, launches: int = LAUNCHES, options: Sequence[str] = ()) -> Figures:
    figures = measure(under_gputime(load, *options))
    require_launches(launches, "--no-sampling" not in options)
    return {**figures, "bytes a launch": capture_bytes() / launches}


def when_armed(*variables: str) -> Command:
    return [
        "env",
        *(f"{name}={value}" for name, value in arming_for_logs(os.environ).items()),
        *variables,
        *LOAD,
    ]


def with_log() -> Figures:
    figures, log = measure(when_armed("CUDA_PROFILE=1")), Path("cuda_profile_0.log")
    assert log.read_text().count("method=") == LAUNCHES
    log.unlink()
    return figures


def with_nsys() -> Figures:
    figures = measure(nsys_command(LOAD, "peer"))
    figures["s to table"] += timed(nsys_stats_command("peer")).wall_s
    return {**figures, "bytes a launch": Path("peer.nsys-rep").stat().st_size / LAUNCHES}


if __name__ == "__main__":
    with in_scratch_folder():
        build()
        variants = {
            "bare": lambda: measure(LOAD),
            "floor": lambda: measure(under_floor(LOAD)),
            "gputime": with_gputime,
            "--no-sampling": lambda: with_gputime(options=["--no-sampling"]),
            "--callers": lambda: with_gputime(options=["--callers"]),
            "armed, off": lambda: measure(when_armed()),
            "CUDA_PROFILE": with_log,
            "nsys": with_nsys,
        }
        compare(variants, int(sys.argv[1]) if len(sys.argv) > 1 else 7)
