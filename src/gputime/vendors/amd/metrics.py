"""AMD's derived counters, by their present names and by those of the ATI Stream Profiler.

The formulas are those of rocprofiler-sdk's counter definitions, over sums of a counter's instances. They
may use `cus`, `engines` (shader engines), `xcds` (dies), `wave_size`, `time_ns`, and metrics further up.
"""

import re
from typing import NamedTuple

from gputime.vendors.amd.chips import chip_of
from gputime.vendors.formulas import Metric

_MI200 = "gfx906 gfx908 gfx90a"
_MI300 = "gfx942 gfx950"
_GCN = f"gfx900 {_MI200} {_MI300}"
_RDNA = "gfx1030 gfx1100"
_ALL = f"{_GCN} {_RDNA} gfx1200"
# The members of the families that AMD's definitions name.
_LISTED = re.compile(r"gfx(90[068a]|94[012]|950|1010|103[012]|110[012]|120[01])")
# AMD takes the busiest die's. Its files hold only the sum, so this is the mean, as in rocprofiler-compute.
_ACTIVE = "(GRBM_GUI_ACTIVE / xcds)"


class _Formula(NamedTuple):
    text: str
    by_amd: str  # the families for which AMD defines it
    by_us: str = ""


def _reads(prefix: str) -> str:
    return f"64 * {prefix}_RDREQ_sum - 32 * {prefix}_RDREQ_32B_sum"


def _writes(prefix: str, total: str = "") -> str:
    return f"32 * {total or prefix}_WRREQ_sum + 32 * {prefix}_WRREQ_64B_sum"


def _by_size(prefix: str, *sizes: int) -> str:
    return " + ".join(f"{size} * {prefix}_RDREQ_{size}B_sum" for size in sizes)


def _each_wave(counted: str) -> list[_Formula]:
    return [_Formula(f"{counted} / SQ_WAVES", f"{_MI200} {_RDNA}", f"gfx900 {_MI300} gfx1200")]


def _hits(cache: str) -> str:
    return f"100 * {cache}_HIT_sum / ({cache}_HIT_sum + {cache}_MISS_sum)"


_DERIVED: dict[str, tuple[str, str, list[_Formula]]] = {
    "Wavefronts": ("count", "Waves that the launch ran", [_Formula("SQ_WAVES", f"{_MI200} {_RDNA}", _ALL)]),
    "VALUInsts": ("ratio", "Vector ALU instructions a wave", _each_wave("SQ_INSTS_VALU")),
    "SALUInsts": ("ratio", "Scalar ALU instructions a wave", _each_wave("SQ_INSTS_SALU")),
    "SFetchInsts": ("ratio", "Scalar memory instructions a wave", _each_wave("SQ_INSTS_SMEM")),
    "VFetchInsts": (
        "ratio",
        "Vector loads a wave, without flat and global ones",
        [_Formula("(SQ_INSTS_VMEM_RD - TA_FLAT_READ_WAVEFRONTS_sum) / SQ_WAVES", _GCN)],
    ),
    "VWriteInsts": (
        "ratio",
        "Vector stores a wave, without flat and global ones",
        [_Formula("(SQ_INSTS_VMEM_WR - TA_FLAT_WRITE_WAVEFRONTS_sum) / SQ_WAVES", _GCN)],
    ),
    "VALUUtilization": (
        "%",
        "Lanes that take part in a vector instruction; divergence lowers it",
        [_Formula("100 * SQ_THREAD_CYCLES_VALU / (SQ_ACTIVE_INST_VALU * wave_size)", _GCN)],
    ),
    "VALUBusy": (
        "%",
        "Share of the time in which the vector ALUs work",
        [_Formula(f"100 * SQ_ACTIVE_INST_VALU / cus / {_ACTIVE}", _GCN)],
    ),
    "SALUBusy": (
        "%",
        "Share of the time in which the scalar ALUs work",
        [_Formula(f"100 * SQ_INST_CYCLES_SALU / cus / {_ACTIVE}", _GCN)],
    ),
    "MfmaUtil": (
        "%",
        "Share of the time in which the matrix cores work",
        [_Formula(f"25 * SQ_VALU_MFMA_BUSY_CYCLES / cus / {_ACTIVE}", f"gfx90a {_MI300}")],
    ),
    "ALUStalledByLDS": (
        "%",
        "Share of the launch's time in which a wave waits to issue an LDS instruction",
        [_Formula(f"400 * SQ_WAIT_INST_LDS / SQ_WAVES / {_ACTIVE}", f"{_MI200} {_RDNA}", f"gfx900 {_MI300}")],
    ),
    "LDSBankConflict": (
        "%",
        "Bank conflicts: as a share of all time, or on RDNA of the time in which LDS works",
        [
            _Formula(f"100 * SQ_LDS_BANK_CONFLICT / {_ACTIVE} / cus", _GCN),
            _Formula("100 * SQC_LDS_BANK_CONFLICT / SQC_LDS_IDX_ACTIVE", f"{_RDNA} gfx1200"),
        ],
    ),
    "OccupancyPercent": (
        "%",
        "Waves on a compute unit, on average, against 32",
        [
            _Formula(f"400 * SQ_WAVE_CYCLES / {_ACTIVE} / cus / 32", f"gfx90a {_MI300}"),
            _Formula(f"100 * SQ_WAVE_CYCLES / {_ACTIVE} / cus / 32", _RDNA, "gfx1200"),
        ],
    ),
    "MemUnitBusy": (
        "%",
        "Share of the time in which the busiest memory unit works or stalls",
        [_Formula(f"100 * TA_BUSY_max / {_ACTIVE}", f"{_MI200} {_RDNA}", _ALL)],
    ),
    "MemUnitStalled": (
        "%",
        "Share of the time in which the memory unit stalls",
        [_Formula(f"100 * TCP_TCP_TA_DATA_STALL_CYCLES_max / {_ACTIVE} / engines", _GCN)],
    ),
    "WriteUnitStalled": (
        "%",
        "Share of the time in which writes to memory stall",
        [
            _Formula(f"100 * TCC_WRREQ_STALL_max / {_ACTIVE}", f"gfx900 {_MI200}", _MI300),
            _Formula(f"100 * GL2C_WRREQ_STALL_max / {_ACTIVE}", _RDNA),
        ],
    ),
    "L2CacheHit": (
        "%",
        "Share of the requests that L2 served",
        [_Formula(_hits("TCC"), f"gfx900 {_MI200}", _MI300), _Formula(_hits("GL2C"), f"{_RDNA} gfx1200")],
    ),
    "FETCH_SIZE": (
        "KiB",
        "Read from memory past L2",
        [
            _Formula(f"({_reads('TCC_EA')}) / 1024", "gfx900 gfx908 gfx90a"),
            _Formula(f"({_reads('TCC_EA')} + {_reads('TCC_EA1')}) / 1024", "gfx906"),
            _Formula(f"({_reads('TCC_EA0')} + 64 * TCC_BUBBLE_sum) / 1024", "gfx942"),
            # rocprofiler-sdk gives it gfx942's, but its TCC_BUBBLE stays zero. This is rocprofiler-compute's.
            _Formula(f"({_by_size('TCC_EA0', 32, 64, 128)}) / 1024", "", "gfx950"),
            _Formula(f"({_by_size('GL2C_EA', 32, 64, 96, 128)}) / 1024", _RDNA),
            _Formula(f"({_by_size('GL2C_EA', 32, 64, 128)}) / 1024", "gfx1200"),
        ],
    ),
    "WRITE_SIZE": (
        "KiB",
        "Written to memory past L2",
        [
            _Formula(f"({_writes('TCC_EA')}) / 1024", "gfx900 gfx908 gfx90a"),
            _Formula(f"({_writes('TCC_EA')} + {_writes('TCC_EA1')}) / 1024", "gfx906"),
            _Formula(f"({_writes('TCC_EA0')}) / 1024", _MI300),
            _Formula(f"({_writes('GL2C_EA', 'GL2C_MC')}) / 1024", _RDNA),
        ],
    ),
}
# Other names for those.
ALIASES = {
    "FetchSize": "FETCH_SIZE",
    "WriteSize": "WRITE_SIZE",
    "ALUBusy": "VALUBusy",
    "ALUInsts": "VALUInsts",
    "FetchInsts": "VFetchInsts",
    "WriteInsts": "VWriteInsts",
    "CacheHit": "L2CacheHit",
    "FetchUnitBusy": "MemUnitBusy",
    "FetchUnitStalled": "MemUnitStalled",
}
RETIRED = {
    "ALUPacking": "It measured how well the compiler filled the slots of VLIW instructions, and went with "
    "that hardware in 2012. The nearest question today is VALUUtilization: how many lanes take part in an "
    "instruction.",
    **dict.fromkeys(
        ("FastPath", "CompletePath", "PathUtilization"),
        "It told the two write paths of VLIW hardware apart, and there is one today. See WRITE_SIZE.",
    ),
}
# gputime's own names, which reports and `diff` share with NVIDIA's GPUs.
COMMON = {
    "cycles": _ACTIVE,
    "achieved_occupancy": "OccupancyPercent / 100",
    "active_lanes": "VALUUtilization * wave_size / 100",
    "l2_hit_rate": "L2CacheHit / 100",
    "dram_read_bytes": "FETCH_SIZE * 1024",
    "dram_write_bytes": "WRITE_SIZE * 1024",
}
NAMES = list(_DERIVED)
# As many as fit the passes that are needed anyway, in this order.
DEFAULT = [
    "Wavefronts",
    "OccupancyPercent",
    "VALUBusy",
    "VALUUtilization",
    "ALUStalledByLDS",
    "LDSBankConflict",
    "VALUInsts",
    "SALUBusy",
    "MemUnitBusy",
    "FETCH_SIZE",
    "WRITE_SIZE",
    "L2CacheHit",
]
SETS = {
    "memory": ["FETCH_SIZE", "WRITE_SIZE", "L2CacheHit", "MemUnitBusy", "MemUnitStalled", "WriteUnitStalled"]
}


def described(name: str) -> Metric | None:
    if (present := ALIASES.get(name, name)) not in _DERIVED:
        return None
    unit, meaning, formulas = _DERIVED[present]
    return Metric(formulas[0].text, unit, meaning if name == present else f"{meaning}. Also called {present}")


def defined(name: str, arch: str | None) -> tuple[Metric, bool] | None:
    """The metric on this architecture, and whether its formula there is AMD's own."""
    chip, known = chip_of(arch), described(name)
    for formula in _DERIVED[ALIASES.get(name, name)][2] if chip and known else ():
        if chip and known and chip.family in f"{formula.by_amd} {formula.by_us}".split():
            is_amds = chip.family in formula.by_amd.split() and bool(_LISTED.fullmatch(arch or ""))
            return known._replace(formula=formula.text), is_amds
    return None
