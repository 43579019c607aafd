"""nvprof's metrics and events, in nvprof's units.

The equivalents are those of NVIDIA's CUPTI manual, except where its table changes the unit, gives a quarter
of an SM for the whole, or names reads for writes.
"""

from gputime.vendors.formulas import Metric
from gputime.vendors.nvidia.formulas import TIME

NVPROF: dict[str, Metric] = {}

_INSTRUCTIONS, _ACTIVE = "sm__inst_executed.sum", "sm__cycles_active.avg"
_WAYS = (("load", "ld"), ("store", "st"))


def _add(name: str, formula: str, unit: str, meaning: str) -> None:
    NVPROF[name] = Metric(formula, unit, meaning)


def _sum(pattern: str, parts: str) -> str:
    return "(" + " + ".join(pattern.format(part) for part in parts.split()) + ")"


def _traffic(prefix: str, count: str, what: str, bytes_each: int = 32) -> None:
    _add(f"{prefix}_transactions", count, "count", f"Transactions of {bytes_each} bytes: {what}")
    _add(f"{prefix}_throughput", f"{bytes_each}e9 * {count} / {TIME}", "bytes/s", f"Throughput: {what}")


for _name, _formula, _unit, _meaning in [
    ("sm_efficiency", f"100 * {_ACTIVE} / sm__cycles_elapsed.avg", "%", "Time in which an SM had a warp"),
    (
        "achieved_occupancy",
        "sm__warps_active.avg / sm__warps_active.avg.peak_sustained_active",
        "fraction",
        "Warps on an SM while it is active, against the most that it holds",
    ),
    ("ipc", f"sm__inst_executed.avg / {_ACTIVE}", "ratio", "Instructions an SM executes in an active cycle"),
    (
        "issued_ipc",
        f"sm__inst_issued.avg / {_ACTIVE}",
        "ratio",
        "Instructions an SM issues in an active cycle",
    ),
    ("inst_per_warp", f"{_INSTRUCTIONS} / sm__warps_launched.sum", "ratio", "Instructions of a warp"),
    (
        "eligible_warps_per_cycle",
        f"4 * smsp__warps_eligible.avg / {_ACTIVE}",
        "ratio",
        "Warps of an SM that could issue in an active cycle",
    ),
    (
        "issue_slot_utilization",
        f"100 * smsp__issue_active.avg / {_ACTIVE}",
        "%",
        "Issue slots that were used",
    ),
    (
        "warp_execution_efficiency",
        f"100 * smsp__thread_inst_executed.sum / (32 * {_INSTRUCTIONS})",
        "%",
        "Lanes that take part in an instruction",
    ),
    (
        "warp_nonpred_execution_efficiency",
        f"100 * smsp__thread_inst_executed_pred_on.sum / (32 * {_INSTRUCTIONS})",
        "%",
        "Lanes that take part in an instruction and are not predicated off",
    ),
    ("branch_efficiency", "smsp__sass_average_branch_targets_threads_uniform.pct", "%", "Undivided branches"),
    (
        "shared_efficiency",
        "smsp__sass_average_data_bytes_per_wavefront_mem_shared.pct",
        "%",
        "Bytes wanted from shared memory, against those that its transactions could move",
    ),
    ("tex_cache_hit_rate", "l1tex__t_sector_hit_rate.pct", "%", "Hits in L1"),
    ("l2_tex_hit_rate", "lts__t_sector_hit_rate.pct", "%", "Hits in L2"),
    ("l2_tex_read_hit_rate", "lts__t_sector_op_read_hit_rate.pct", "%", "Hits of reads in L2"),
    ("l2_tex_write_hit_rate", "lts__t_sector_op_write_hit_rate.pct", "%", "Hits of writes in L2"),
    (
        "global_hit_rate",
        "100 * {0}_lookup_hit.sum / {0}.sum".format("l1tex__t_sectors_pipe_lsu_mem_global_op_ld"),
        "%",
        "Hits of global loads in L1",
    ),
    ("pcie_total_data_received", "pcie__read_bytes.sum", "bytes", "Bytes in over PCIe"),
    ("pcie_total_data_transmitted", "pcie__write_bytes.sum", "bytes", "Bytes out over PCIe"),
    ("active_cycles", "sm__cycles_active.sum", "cycles", "Cycles in which an SM had a warp, over all SMs"),
    ("elapsed_cycles_sm", "sm__cycles_elapsed.sum", "cycles", "Elapsed cycles, summed over all SMs"),
    ("active_cycles_sys", "sys__cycles_active.sum", "cycles", "Active cycles of the system clock"),
    ("elapsed_cycles_sys", "sys__cycles_elapsed.sum", "cycles", "Elapsed cycles of the system clock"),
]:
    _add(_name, _formula, _unit, _meaning)
NVPROF.update(active_cycles_pm=NVPROF["active_cycles"], elapsed_cycles_pm=NVPROF["elapsed_cycles_sm"])

for _names, _counter, _meaning in [
    ("active_warps active_warps_pm", "sm__warps_active", "Warps, summed over all cycles and SMs"),
    ("warps_launched", "sm__warps_launched", "Warps launched"),
    ("threads_launched", "sm__threads_launched", "Threads launched"),
    ("sm_cta_launched cta_launched", "sm__ctas_launched", "Blocks launched"),
    ("branch", "smsp__inst_executed_op_branch", "Warps' branches"),
    ("divergent_branch", "smsp__sass_branch_targets_threads_divergent", "Warps' branches that divided"),
    (
        "gld_request",
        "l1tex__t_requests_pipe_lsu_mem_global_op_ld",
        "Warps' requests to load from global memory",
    ),
    (
        "gst_request",
        "l1tex__t_requests_pipe_lsu_mem_global_op_st",
        "Warps' requests to store to global memory",
    ),
    (
        "l1_shared_bank_conflict",
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared",
        "Shared memory's bank conflicts",
    ),
    ("inst_executed", "sm__inst_executed", "Warp instructions executed"),
    ("inst_issued inst_issued1 issue_slots", "sm__inst_issued", "Warp instructions issued"),
    ("thread_inst_executed", "smsp__thread_inst_executed", "Thread instructions"),
    (
        "not_predicated_off_thread_inst_executed",
        "smsp__thread_inst_executed_pred_on",
        "Thread instructions that are not predicated off",
    ),
    ("inst_executed_global_atomics", "smsp__sass_inst_executed_op_global_atom", "Warps' global atomics"),
    ("inst_executed_global_reductions gred_count", "smsp__inst_executed_op_global_red", "Warps' reductions"),
    (
        "inst_executed_shared_atomics shared_atom",
        "smsp__inst_executed_op_shared_atom",
        "Warps' shared atomics",
    ),
    ("atom_count", "smsp__inst_executed_op_generic_atom_dot_alu", "Warps' generic atomics"),
    ("global_atom_cas", "smsp__inst_executed_op_generic_atom_dot_cas", "Warps' generic compare-and-swaps"),
    ("shared_atom_cas", "smsp__inst_executed_op_shared_atom_dot_cas", "Warps' shared compare-and-swaps"),
    ("inst_issued0", "smsp__issue_inst0", "Cycles in which a scheduler issued nothing"),
    ("inst_executed_tex_ops", "smsp__inst_executed_op_texture", "Warps' texture instructions"),
    ("texture_load_requests", "l1tex__t_requests_pipe_tex_mem_texture", "Requests for texture loads"),
]:
    for _name in _names.split():
        _add(_name, f"{_counter}.sum", "count", _meaning)
_add(
    "cf_executed", _sum("smsp__inst_executed_pipe_{}.sum", "cbu adu"), "count", "Warps' control instructions"
)

for _name, _class in {
    "bit_convert": "conversion",
    "compute_ld_st": "memory",
    "control": "control",
    "fp_16": "fp16",
    "fp_32": "fp32",
    "fp_64": "fp64",
    "integer": "integer",
    "inter_thread_communication": "inter_thread_communication",
    "misc": "misc",
}.items():
    _add(
        f"inst_{_name}",
        f"smsp__sass_thread_inst_executed_op_{_class}_pred_on.sum",
        "count",
        f"Thread instructions of the class {_class.replace('_', ' ')}",
    )

for _size, _letter, _type in (("hp", "h", "FP16"), ("sp", "f", "FP32"), ("dp", "d", "FP64")):
    _counter = f"smsp__sass_thread_inst_executed_op_{_letter}{{}}_pred_on.sum"
    for _name, _what in (("add", "additions"), ("mul", "multiplications"), ("fma", "multiply-adds")):
        _add(f"flop_count_{_size}_{_name}", _counter.format(_name), "count", f"{_type} {_what}")
    _add(
        f"flop_count_{_size}",
        _sum(_counter, "add mul fma fma"),
        "count",
        f"{_type} operations; an FMA is two",
    )
    _add(
        f"flop_{_size}_efficiency",
        f"smsp__sass_thread_inst_executed_ops_{_letter}add_{_letter}mul_{_letter}fma_pred_on"
        ".avg.pct_of_peak_sustained_elapsed",
        "%",
        f"{_type} operations against their peak",
    )

for _way, _op in _WAYS:
    for _space in ("global", "local", "shared", "surface", "generic"):
        for _name in (f"{_space}_{_way}", f"inst_executed_{_space}_{_way}s"):
            _add(_name, f"smsp__inst_executed_op_{_space}_{_op}.sum", "count", f"Warps' {_space} {_way}s")
    for _prefix, _space in ((f"g{_op}", "global"), (f"local_{_way}", "local")):
        _sectors, _requests = (
            f"l1tex__t_{part}_pipe_lsu_mem_{_space}_op_{_op}.sum" for part in ("sectors", "requests")
        )
        _traffic(_prefix, _sectors, f"{_space} {_way}s")
        _add(f"{_space}_{_way}_requests", _requests, "count", f"Requests for {_space} {_way}s")
        _add(
            f"{_prefix}_transactions_per_request",
            f"{_sectors} / {_requests}",
            "ratio",
            f"Transactions for one request of a {_space} {_way}",
        )
    _add(
        f"g{_op}_efficiency",
        f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{_op}.pct",
        "%",
        f"Bytes that global {_way}s wanted, against those moved",
    )
    _counter = f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{_op}.sum"
    _traffic(f"shared_{_way}", _counter, f"shared {_way}s", 128)
    NVPROF[f"shared_{_op}_transactions"] = NVPROF[f"shared_{_way}_transactions"]
    _add(
        f"shared_{_way}_transactions_per_request",
        f"{_counter} / smsp__inst_executed_op_shared_{_op}.sum",
        "ratio",
        f"Transactions for one shared {_way}",
    )
    _add(
        f"shared_{_op}_bank_conflict",
        f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{_op}.sum",
        "count",
        f"Bank conflicts of shared {_way}s",
    )

for _way, _op in (*_WAYS, ("atomic", "atom"), ("reduction", "red")):
    for _space, _pipe in (("global", "lsu"), ("surface", "tex")):
        _counter = f"l1tex__t_requests_pipe_{_pipe}_mem_{_space}_op_{_op}.sum"
        _add(f"{_space}_{_way}_requests", _counter, "count", f"Requests for {_space} {_way}s")
    _counter = f"smsp__inst_executed_op_surface_{_op}.sum"
    _add(f"inst_executed_surface_{_way}s", _counter, "count", f"Warps' surface {_way}s")

_sectors, _requests = (
    _sum(f"l1tex__t_{part}_pipe_lsu_mem_global_op_{{}}.sum", "atom red") for part in ("sectors", "requests")
)
_add("atomic_transactions", _sectors, "count", "Transactions of global atomics and reductions")
_add("atomic_transactions_per_request", f"{_sectors} / {_requests}", "ratio", "Those, for one request")
_traffic("l2_atomic", _sum("lts__t_sectors_op_{}.sum", "atom red"), "atomics and reductions at L2")

for _name, _parts in {
    "global_load": "lsu_mem_global_op_ld",
    "global_atomic_store": "lsu_mem_global_op_atom",
    "local_load": "lsu_mem_local_op_ld",
    "local_global_store": "lsu_mem_local_op_st lsu_mem_global_op_st",
    "surface_load": "tex_mem_surface_op_ld",
    "surface_store": "tex_mem_surface_op_st",
}.items():
    _counter = _sum("lts__t_bytes_equiv_l1sectormiss_pipe_{}.sum", _parts)
    _add(f"l2_{_name}_bytes", _counter, "bytes", f"Bytes between L1 and L2: {_name.replace('_', ' ')}s")

for _way in ("read", "write"):
    _counter = f"lts__t_sectors_aperture_sysmem_op_{_way}.sum"
    _add(f"sysmem_{_way}_bytes", f"32 * {_counter}", "bytes", f"Bytes of {_way}s of host memory")
    _add(f"dram_{_way}_bytes", f"dram__bytes_{_way}.sum", "bytes", f"Bytes of DRAM {_way}s")
    _traffic(f"sysmem_{_way}", _counter, f"{_way}s of host memory")
    _traffic(f"dram_{_way}", f"dram__sectors_{_way}.sum", f"DRAM {_way}s")
    _traffic(f"l2_{_way}", f"lts__t_sectors_op_{_way}.sum", f"L2 {_way}s")
    _traffic(f"l2_tex_{_way}", f"lts__t_sectors_srcunit_tex_op_{_way}.sum", f"L2 {_way}s by L1")

for _name, _counter in {
    "dram": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "l2": "lts__t_sectors.avg.pct_of_peak_sustained_elapsed",
    "shared": "l1tex__data_pipe_lsu_wavefronts_mem_shared.avg.pct_of_peak_sustained_elapsed",
    "half_precision_fu": "smsp__inst_executed_pipe_fp16.avg.pct_of_peak_sustained_active",
    "single_precision_fu": "smsp__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active",
    "double_precision_fu": "smsp__inst_executed_pipe_fp64.avg.pct_of_peak_sustained_active",
    "tensor_precision_fu": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active",
    "special_fu": "smsp__inst_executed_pipe_xu.avg.pct_of_peak_sustained_active",
    "ldst_fu": "smsp__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_active",
    "tex_fu": "smsp__inst_executed_pipe_tex.avg.pct_of_peak_sustained_active",
}.items():
    _what = _name.replace("_fu", " units").replace("_", " ")
    _add(f"{_name}_utilization", f"{_counter} / 10", "of 10", f"Use against the peak: {_what}")

for _name, _parts, _meaning in [
    ("constant_memory_dependency", "imc_miss", "a constant"),
    ("exec_dependency", "short_scoreboard wait", "an earlier result"),
    ("inst_fetch", "no_instruction", "its next instruction"),
    ("memory_dependency", "long_scoreboard", "a load"),
    ("memory_throttle", "drain lg_throttle", "room in the memory queues"),
    ("not_selected", "not_selected", "the scheduler"),
    ("other", "misc dispatch_stall", "other things"),
    ("pipe_busy", "mio_throttle math_pipe_throttle", "a busy unit"),
    ("sleeping", "sleeping", "the end of a sleep"),
    ("sync", "membar barrier", "a barrier"),
    ("texture", "tex_throttle", "the texture unit"),
]:
    _counter = _sum("smsp__warp_issue_stalled_{}_per_warp_active.pct", _parts)
    _add(f"stall_{_name}", _counter, "%", f"Time in which a warp waits for {_meaning}")
