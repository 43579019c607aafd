"""Stands in for rocprofv3: checks its options as that does, and becomes the program.

programs/on_hip.py plays the library that rocprofv3 preloads, and writes the files at exit.
"""

import argparse
import json
import os
import re
import sys
from collections import Counter

ROOM = {"SQ": 8, "TCC": 4, "TCP": 4, "TA": 2, "GRBM": 2}
SWITCHES = [
    "kernel-trace",
    "hip-runtime-trace",
    "marker-trace",
    "memory-copy-trace",
    "memory-allocation-trace",
]

parser = argparse.ArgumentParser(allow_abbrev=False)
for switch in SWITCHES:
    parser.add_argument(f"--{switch}", action="store_true")
parser.add_argument("--pmc", nargs="*", default=[])
parser.add_argument("--output-format", nargs="+", choices=["csv"], required=True)
parser.add_argument("-d", dest="folder", required=True)
parser.add_argument("-o", dest="name", required=True)
parser.add_argument("--log-level", choices=["fatal", "error", "warning", "info", "trace", "env"])
parser.add_argument("--kernel-include-regex", default="")
parser.add_argument("--kernel-iteration-range", nargs="+", default=[])
end = sys.argv.index("--")
options = parser.parse_args(sys.argv[1:end])

events = {re.sub(r"_(sum|max|min|avr)$", "", name) for name in options.pmc}
for block, count in Counter(name.split("_")[0] for name in events).items():
    if count > ROOM[block]:
        sys.exit("Request exceeds the capabilities of the hardware to collect")
if not all(re.fullmatch(r"\[[1-9]\d*-\d+\]", text) for text in options.kernel_iteration_range):
    sys.exit("bad range")
os.environ["FAKE_ROCPROF"] = json.dumps(vars(options))
os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
