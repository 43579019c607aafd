"""Profiles training steps from inside, and times a small launch before and after.

Usage: blocks.py [gputime|unsampled|torch|none]
"""

import os
import runpy
import statistics
import sys
import time
from pathlib import Path

import torch

import gputime

profiler = sys.argv.pop()
os.environ.update(WARM="3", STEPS="40")
step = runpy.run_path(str(Path(__file__).with_name("step.py")))["step"]
small = torch.ones(1, device="cuda")


def launch_us() -> float:
    times = []
    for _ in range(30):
        start = time.perf_counter()
        for _ in range(1000):
            small.neg_()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return min(times)


def block_s(steps: int) -> float:
    start = time.perf_counter()
    if profiler == "torch":
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as peer:
            for _ in range(steps):
                step()
        peer.key_averages().table()
    else:
        with gputime.profile(sampling=profiler == "gputime") as session:
            for _ in range(steps):
                step()
        str(session.capture.summary())
    return time.perf_counter() - start


print(f"us before {launch_us():.3f}")
if profiler != "none":
    first, *later = (block_s(1) for _ in range(4))
    print(f"s first step {first:.3f}\ns later step {statistics.median(later):.3f}")
    print(f"s fifty steps {block_s(50):.3f}\nus after {launch_us():.3f}")
