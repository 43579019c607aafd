"""AMD's architectures, and a GPU as the driver's topology describes it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from gputime.capture.schema import Device


class Chip(NamedTuple):
    family: str  # the architecture whose counters it has
    most_waves: int  # of a SIMD
    # A SIMD's vector registers for each lane of a 64-wide wave, and the step in which a wave takes them.
    vgprs: int
    vgpr_step: int
    lds_bytes: int  # of a compute unit; on RDNA, of the pair that a work-group runs on

    @property
    def is_rdna(self) -> bool:
        return len(self.family) > len("gfx942")


_CHIPS = {
    "gfx90[029c]": Chip("gfx900", 10, 256, 4, 1 << 16),
    "gfx906": Chip("gfx906", 10, 256, 4, 1 << 16),
    "gfx908": Chip("gfx908", 10, 256, 4, 1 << 16),
    "gfx90a": Chip("gfx90a", 8, 512, 8, 1 << 16),
    "gfx94[012]": Chip("gfx942", 8, 512, 8, 1 << 16),
    "gfx950": Chip("gfx950", 8, 512, 8, 160 << 10),
    "gfx101[0-3]": Chip("gfx1030", 20, 512, 4, 1 << 17),
    "gfx103[0-6]": Chip("gfx1030", 16, 512, 8, 1 << 17),
    "gfx1100|gfx1101|gfx1151": Chip("gfx1100", 16, 768, 12, 1 << 17),
    "gfx110[23]|gfx115[023]": Chip("gfx1100", 16, 512, 8, 1 << 17),
    "gfx120[01]": Chip("gfx1200", 16, 768, 12, 1 << 17),
}
FAMILIES = list(dict.fromkeys(chip.family for chip in _CHIPS.values()))


def chip_of(arch: str | None) -> Chip | None:
    return next((chip for pattern, chip in _CHIPS.items() if re.fullmatch(pattern, arch or "")), None)


def arch_of(limits: Mapping[str, int]) -> str | None:
    return f"gfx{limits['gfx']:x}" if limits.get("gfx") else None


def limits_of(arch: str | None, wave_size: int) -> dict[str, int]:
    """A device's limits are numbers, so the architecture is one too. Zero is unknown."""
    chip, is_named = chip_of(arch), re.fullmatch(r"gfx[0-9a-f]{3,4}", arch or "")
    return {
        "gfx": int((arch or "")[3:], 16) if is_named else 0,
        "warp_threads": wave_size,
        "block_threads": 1024,
        "block_shared_bytes": chip.lds_bytes // (1 + chip.is_rdna) if chip else 0,
        "thread_registers": 512 if chip and chip.most_waves == 8 else 256,
    }


def device_of(agent: Mapping[str, Any]) -> Device:
    """From the properties of a node of the topology, which rocprofv3 copies. The keys are in lower case."""

    def number(name: str) -> int:
        return int(float(agent.get(name) or 0))

    version = number("gfx_target_version")
    arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else agent.get("name")
    known = {
        "sm_count": number("cu_count") or number("simd_count") // (number("simd_per_cu") or 1),
        "engines": number("array_count") // (number("simd_arrays_per_engine") or 1),
        "xcds": number("num_xcc") or 1,
        "clock_mhz": number("max_engine_clk_fcompute"),
    }
    limits = limits_of(arch, number("wave_front_size")) | {
        name: value for name, value in known.items() if value
    }
    name = agent.get("product_name") or f"AMD {arch}"
    return Device(f"AMD GPU {number('gpu_id')}", str(name), None, "gpu", number("local_mem_size"), limits)


def unknown_device(label: str) -> Device:
    return Device(f"AMD agent {label}", "AMD GPU", None, "gpu", 0, {"gfx": 0})
