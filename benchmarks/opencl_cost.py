"""launch_opencl.cpp: time a launch. Usage: opencl_cost.py [ROUNDS]"""

import subprocess
import sys

from harness import compare, in_scratch_folder
from launch_cost import measure, with_gputime
from peers import WORKLOADS

LOAD = ["./launch_opencl"]

if __name__ == "__main__":
    with in_scratch_folder():
        subprocess.run(["g++", "-O2", WORKLOADS / "launch_opencl.cpp", "-o", LOAD[0], "-lOpenCL"], check=True)
        variants = {
            "bare": lambda: measure(LOAD),
            "floor": lambda: measure([*LOAD, "timed"]),
            "gputime": lambda: with_gputime(LOAD, 90_000),
        }
        compare(variants, int(sys.argv[1]) if len(sys.argv) > 1 else 7)
