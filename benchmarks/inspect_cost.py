"""`inspect` beside `cuobjdump -sass` on two cores, and whether their opcodes agree.

Usage: inspect_cost.py LIBRARY [ARCH]
"""

import json
import os
import sys
from pathlib import Path

from harness import GPUTIME, timed
from peers import cuobjdump, cuobjdump_opcodes, inspected_opcodes

if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["PATH"] = f"{Path(cuobjdump()).parent}:{os.environ['PATH']}"
    library, arch = Path(sys.argv[1]), sys.argv[2:]
    ours = timed([*GPUTIME, "inspect", library, "--format", "json", *(f"--arch={name}" for name in arch)])
    options = [f"-arch={name}" for name in arch]
    theirs = timed(["sh", "-c", '"$@" > /dev/null', "sh", cuobjdump(), "-sass", *options, library])
    for name, result in (("gputime", ours), ("cuobjdump", theirs)):
        print(f"{name:<10}{result.wall_s:8.2f} s{result.peak_mib:7.0f} MiB", flush=True)
    counted = inspected_opcodes(json.loads(ours.output)["kernels"])
    assert counted == cuobjdump_opcodes(library, *options), "the opcodes differ"
    instructions = sum(count for _, _, opcodes in counted for _, count in opcodes)
    archs = " ".join(dict.fromkeys(arch for arch, _, _ in counted))
    print(f"equal in {len(counted):,} functions, {instructions:,} instructions: {archs}")
