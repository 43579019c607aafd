"""10 million launches: the collector's memory, then sealing and reporting on two cores.

Usage: scale.py [PROGRAM ARG...], to seal and report another program's launches instead of launch.cu's.
"""

import json
import os
import sys

from harness import CAPTURE, GPUTIME, build, capture_bytes, in_scratch_folder, timed, under_floor
from peers import Command

TWO_CORES = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
SMALL, LARGE = ["./launch", "20000"], ["./launch", "666600"]

# Without its sampler the recorder is far smaller than the program, so the peak of the two is the program's.
RECORD = f"""
import os, pathlib, sys
from gputime.record.recorder import Options, recorded
options = Options(pathlib.Path("{CAPTURE}"), force=True, sampling=False)
with recorded(sys.argv[1:], os.environ, options) as run:
    sys.exit(run.status)
"""
SEAL = f"""
import pathlib
from gputime.capture import folder, parquet
from gputime.capture.store import read_recording
from gputime.record.seal import seal_in_place
[streams] = folder.recording_folders(pathlib.Path("{CAPTURE}"))
seal_in_place(parquet.connect(), streams, read_recording(streams / folder.RECORDING))
"""


def show(name: str, command: Command) -> str:
    result = timed(command)
    print(f"{name:<32}{result.wall_s:7.2f} s{result.peak_mib:7.0f} MiB", flush=True)
    return result.output


if __name__ == "__main__":
    with in_scratch_folder():
        if len(sys.argv) > 1:
            show("program", [sys.executable, "-c", RECORD, *sys.argv[1:]])
        else:
            build()
            show("0.3 M launches, bare", SMALL)
            show("0.3 M launches, CUPTI alone", under_floor(SMALL))
            show("0.3 M launches, gputime", [sys.executable, "-c", RECORD, *SMALL])
            show("10 M launches, gputime", [sys.executable, "-c", RECORD, *LARGE])
        show("seal", [*TWO_CORES, sys.executable, "-c", SEAL])
        for _ in range(3):
            show("report", [*TWO_CORES, *GPUTIME, "report", CAPTURE])
        summary = json.loads(
            show("report --format json", [*TWO_CORES, *GPUTIME, "report", CAPTURE, "--format", "json"])
        )
        launches = summary["totals"]["launches"]
        print(
            f"{launches:,} launches, {summary['dropped']} dropped, {capture_bytes() / launches:.1f} bytes "
            "each"
        )
