"""What `--instructions` and `--hotspots` count at each instruction, by gputime's names."""

import re

_SASS = "smsp__sass_"
# CUPTI's metrics. A chip must have the first.
COUNTS = {
    f"{_SASS}inst_executed": "warp",
    f"{_SASS}thread_inst_executed": "thread",
    f"{_SASS}thread_inst_executed_pred_on": "thread_pred_on",
    f"{_SASS}branch_targets_threads_uniform": "uniform_branches",
    f"{_SASS}branch_targets_threads_divergent": "divergent_branches",
    f"{_SASS}sectors_mem_global": "global_sectors",
    f"{_SASS}sectors_mem_global_ideal": "global_sectors_ideal",
    f"{_SASS}sectors_mem_local": "local_sectors",
    f"{_SASS}l1tex_pipe_lsu_wavefronts_mem_shared": "shared_wavefronts",
    f"{_SASS}l1tex_pipe_lsu_wavefronts_mem_shared_ideal": "shared_wavefronts_ideal",
}
STALL = "stall_"
_STALLS = {
    "selected": "issuing",
    "not_selected": "ready, behind other warps",
    "wait": "waiting out an instruction's latency",
    "long_scoreboard": "waiting for global or local memory",
    "short_scoreboard": "waiting for shared memory or a special function",
    "barrier": "waiting at a barrier",
    "membar": "waiting at a memory fence",
    "branch_resolving": "waiting for a branch's target",
    "no_instructions": "waiting for instructions to be fetched",
    "imc_miss": "waiting for constant memory",
    "drain": "waiting at its exit for its stores",
    "math_pipe_throttle": "queueing for a math unit",
    "lg_throttle": "queueing for global or local memory",
    "mio_throttle": "queueing for shared memory or a special function",
    "tex_throttle": "queueing for the texture unit",
    "dispatch_stall": "held back by the dispatcher",
    "warpgroup_arrive": "waiting for its warpgroup's matrix work",
    "gmma": "waiting for its warpgroup's matrix work",
    "sleeping": "asleep",
    "misc": "stalled for other reasons",
}


def short_name(metric: str) -> str:
    return COUNTS.get(metric) or re.sub(r".*_stalled_", STALL, metric)


def in_words(reason: str) -> str:
    return _STALLS.get(reason, f"stalled on {reason.replace('_', ' ')}")
