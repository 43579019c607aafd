"""gputime's own names for what the counters tell, and the sets of them."""

from gputime.vendors.formulas import Metric
from gputime.vendors.nvidia.formulas import TIME
from gputime.vendors.nvidia.nvprof import NVPROF


def _use(counter: str, meaning: str) -> Metric:
    return Metric(f"{counter}.avg / {counter}.avg.peak_sustained_elapsed", "fraction", meaning)


def _hit_rate(sectors: str, meaning: str) -> Metric:
    # Against all sectors, as PerfWorks has it, counts from different passes have given 312%.
    hits, misses = f"{sectors}_lookup_hit.sum", f"{sectors}_lookup_miss.sum"
    return Metric(f"{hits} / ({hits} + {misses})", "fraction", meaning)


_ELAPSED, _ACTIVE = "sm__cycles_elapsed.avg", "sm__cycles_active.avg"
_DRAM_BYTES = "(dram__bytes_read.sum + dram__bytes_write.sum)"
_SIZES = {"fp16": "hp", "fp32": "sp", "fp64": "dp"}
_FLOPS = "({})".format(" + ".join(NVPROF[f"flop_count_{size}"].formula for size in _SIZES.values()))
_TENSOR_COUNTERS = {
    kind: f"sm__ops_path_tensor_src_{source}.sum"
    for kind, source in {
        **{kind: kind for kind in ("fp8", "fp16", "fp64")},
        **{kind: f"{kind}_dst_fp32" for kind in ("bf16", "tf32")},
        # Only Hopper counts these two together.
        **{f"fp16_to_{kind}": f"fp16_dst_{kind}" for kind in ("fp16", "fp32")},
    }.items()
}
# Each kind of arithmetic: the metric that counts its operations, and the one for their share of the peak.
OPERATIONS = {
    **{kind.upper(): (f"flop_count_{size}", f"flops_use_{kind}") for kind, size in _SIZES.items()},
    **{
        f"tensor {kind.upper().replace('_TO_', ' to ')}": (f"tensor_flops_{kind}", f"tensor_flops_use_{kind}")
        for kind in _TENSOR_COUNTERS
    },
}


def _of_peak(operations: str, fastest: str) -> Metric:
    formula = f"{operations} / ({fastest}.peak_sustained_elapsed)"
    return Metric(formula, "fraction", "Operations on this type against their peak")


OWN = {
    "time_ns": Metric(TIME, "ns", "The launch's time while it ran alone"),
    "cycles": Metric(_ELAPSED, "cycles", "SM clock cycles from the launch's start to its end"),
    "sm_activity": Metric(
        f"{_ACTIVE} / {_ELAPSED}", "fraction", "Share of the cycles in which an SM had a warp, on average"
    ),
    "sm_activity_least": Metric(f"sm__cycles_active.min / {_ELAPSED}", "fraction", "That of the idlest SM"),
    "sm_activity_most": Metric(f"sm__cycles_active.max / {_ELAPSED}", "fraction", "That of the busiest SM"),
    "instructions": Metric("sm__inst_executed.sum", "count", "Instructions executed, counted by the warp"),
    "instructions_least": Metric("sm__inst_executed.min", "count", "Those of the SM that executed fewest"),
    "instructions_most": Metric("sm__inst_executed.max", "count", "Those of the SM that executed most"),
    "dram_use": Metric(
        f"{_DRAM_BYTES} * 1e9 / ({TIME} * dram_peak_bytes_per_s)", "fraction", "DRAM traffic against its peak"
    ),
    "active_lanes": Metric(
        "smsp__thread_inst_executed.sum / sm__inst_executed.sum",
        "ratio",
        "Threads that take part in an instruction, of 32",
    ),
    "tensor_use": _use("sm__pipe_tensor_cycles_active", "Share of the cycles in which tensor cores worked"),
    "l1_hit_rate": _hit_rate("l1tex__t_sectors", "Share of the sectors asked of L1 that it had"),
    "l1_use": _use("l1tex__data_pipe_lsu_wavefronts", "Traffic of L1 and shared memory against its peak"),
    "l2_hit_rate": _hit_rate("lts__t_sectors", "Share of the sectors asked of L2 that it had"),
    "l2_use": _use("lts__t_sectors", "L2 traffic against its peak"),
    "l2_bytes": Metric("32 * lts__t_sectors.sum", "bytes", "Bytes asked of L2"),
    "bank_conflicts": Metric(
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum", "count", "Extra turns at shared memory's banks"
    ),
    "fp32_use": _use("sm__pipe_fma_cycles_active", "Share of the cycles in which the FP32 units worked"),
    "fp64_use": _use("sm__inst_executed_pipe_fp64", "FP64 instructions against their peak"),
    "flops": Metric(_FLOPS, "count", "FP16, FP32 and FP64 operations, without those of tensor cores"),
    "flops_per_s": Metric(f"{_FLOPS} * 1e9 / {TIME}", "/s", "Those, a second"),
    "flops_per_byte": Metric(f"{_FLOPS} / {_DRAM_BYTES}", "ratio", "Those, for each byte of DRAM traffic"),
    **{
        f"tensor_flops_{kind}": Metric(counter, "count", "Tensor cores' operations on this type")
        for kind, counter in _TENSOR_COUNTERS.items()
    },
    **{f"tensor_flops_use_{kind}": _of_peak(counter, counter) for kind, counter in _TENSOR_COUNTERS.items()},
    **{
        f"flops_use_{kind}": _of_peak(
            NVPROF[f"flop_count_{size}"].formula, f"2 * {NVPROF[f'flop_count_{size}_fma'].formula}"
        )
        for kind, size in _SIZES.items()
    },
}
NAMED = {**OWN, **NVPROF}

# As many as fit one pass, in this order. The last three sharpen the verdict where there is room.
DEFAULT = [
    "time_ns",
    "cycles",
    "sm_activity",
    "sm_activity_least",
    "sm_activity_most",
    "achieved_occupancy",
    "instructions",
    "instructions_least",
    "instructions_most",
    "ipc",
    "dram_read_bytes",
    "dram_write_bytes",
    "dram_use",
    "active_lanes",
    "tensor_use",
    "l1_hit_rate",
    "l2_use",
    "l1_use",
    "fp64_use",
]
SETS = {
    "memory": ["l1_hit_rate", "l1_use", "l2_hit_rate", "l2_use", "l2_bytes", "bank_conflicts"],
    "roofline": [
        "flops",
        "flops_per_s",
        "flops_per_byte",
        *(name for names in OPERATIONS.values() for name in names),
        "fp32_use",
        "fp64_use",
        "l2_bytes",
    ],
}
# The columns of the table counter_samples.
SAMPLED = [
    "cycles",
    "sm_activity",
    "sm_activity_most",
    "achieved_occupancy",
    "instructions",
    "ipc",
    "dram_read_bytes",
    "dram_write_bytes",
    "dram_use",
    "tensor_use",
]


def metric(name: str) -> Metric:
    """A name that is not ours or nvprof's is PerfWorks's, and its own formula."""
    return NAMED.get(name) or Metric(name, "%" if "pct" in name.rpartition(".")[2] else "", "")
