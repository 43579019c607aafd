"""The GPUs of the amdgpu driver, and readings of them, from its documented files in sysfs."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from gputime.capture.schema import Device
from gputime.vendors.amd.chips import arch_of, device_of

UNKNOWN = -1
# Each reading's files, of which a GPU has one, and what to divide by.
READINGS = {
    "utilisation_percent": ("gpu_busy_percent", 1),
    "memory_bytes": ("mem_info_vram_used", 1),
    "sm_clock_mhz": ("hwmon/hwmon*/freq1_input", 10**6),
    "memory_clock_mhz": ("hwmon/hwmon*/freq2_input", 10**6),
    "power_mw": ("hwmon/hwmon*/power1_[ai][vn]*", 1000),  # average or input
}


class Gpu(NamedTuple):
    device: Device
    folder: Path


def _number(folder: Path, pattern: str, divisor: int = 1) -> int:
    for file in sorted(folder.glob(pattern)):
        with contextlib.suppress(OSError, ValueError):
            return int(file.read_text()) // divisor
    return UNKNOWN


def gpus() -> dict[str, Gpu]:
    """By key. In a container, the files of the GPUs that it was not given cannot be read."""
    sysfs, found = Path(os.environ.get("GPUTIME_SYSFS") or "/sys"), {}
    for node in sorted(sysfs.glob("class/kfd/kfd/topology/nodes/*")):
        with contextlib.suppress(OSError, ValueError):
            properties = dict(map(str.split, (node / "properties").read_text().splitlines()))
            if int(properties.get("simd_count", 0)):
                device = device_of(properties | {"gpu_id": _number(node, "gpu_id")})
                folder = sysfs / f"class/drm/renderD{properties.get('drm_render_minor')}/device"
                device.memory_bytes = max(_number(folder, "mem_info_vram_total"), 0)
                found[device.key] = Gpu(device, folder)
    return found


def main_arch() -> str | None:
    """That of the GPU with the most compute units, as a laptop also has a small one. None without a GPU."""
    devices = (gpu.device for gpu in gpus().values())
    main = max(devices, key=lambda device: device.limits.get("sm_count", 0), default=None)
    return (arch_of(main.limits) or "an unknown GPU") if main else None


def read(gpu: Gpu) -> list[int]:
    """In the order of READINGS."""
    return [_number(gpu.folder, *source) for source in READINGS.values()]
