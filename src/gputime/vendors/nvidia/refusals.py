"""Why a GPU's counters could not be had, and the fix."""

import contextlib
import re
from pathlib import Path

_FORBIDDEN = (
    "The driver keeps the counters for root (ERR_NVGPUCTRPERM). Run as root, with --cap-add SYS_ADMIN in "
    "Docker, or load the driver with NVreg_RestrictProfilingToAdminUsers=0."
)
_BUSY = "Another profiler or DCGM holds the counters. End it, or run: dcgmi profile --pause"
MIG = "The counters of a MIG slice cannot be read. Use a whole GPU."

GRAPH = (
    "It was launched from a graph, or during the capture of one. CUPTI cannot measure a graph's kernels one "
    "by one: run it without the graph."
)
NO_COUNTS = "It ran under --instructions, and CUPTI gave no counts for it."
LOST_SAMPLES = "Samples came faster than they were read, and some are lost. Raise GPUTIME_SAMPLE_CYCLES."
# What the collector says in a word or two.
_BY_KEY = {
    "graph": GRAPH,
    "no counts": NO_COUNTS,
    "lost samples": LOST_SAMPLES,
    "destroyed context": "CUPTI cannot count after cudaDeviceReset or cuCtxDestroy has ended a context "
    "that it counted in. Choose only the later kernels, with --kernel.",
    "fault": "The device failed while it ran.",
    "second context": "A process has several contexts on one GPU, and only the first is sampled.",
}
_BY_RESULT = {
    "INSUFFICIENT_PRIVILEGES": _FORBIDDEN,
    "HARDWARE_BUSY": _BUSY,
    "MIG_DEVICE": MIG,
    "VIRTUALIZED_DEVICE": "This virtual GPU has no counters. Its host can enable profiling for it.",
    "CONFIDENTIAL_COMPUTING": "Confidential computing turns the counters off.",
    "NOT_SUPPORTED|INVALID_DEVICE": "This GPU or its set-up does not offer these counters ({}). They need "
    "a whole GPU, not a MIG slice, of Turing or newer.",
}


def _for_root_only() -> bool:
    with contextlib.suppress(OSError):
        return "RmProfilingAdminOnly: 1" in Path("/proc/driver/nvidia/params").read_text()
    return False


def explained(failure: str) -> str:
    """`failure` names a CUPTI call and its result, is a key, or is a sentence already."""
    if not re.fullmatch(r"cupti\w+ gave .*", failure):
        return _BY_KEY.get(failure, failure)
    for results, sentence in _BY_RESULT.items():
        if re.search(results, failure):
            return sentence.format(failure)
    # CUPTI does not always name a denied permission.
    return f"{failure}. {_FORBIDDEN if _for_root_only() else 'Check for other profilers and DCGM.'}"
