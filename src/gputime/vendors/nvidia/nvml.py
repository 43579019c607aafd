"""Readings of whole GPUs from NVML, which needs no permission and no CUDA context."""

from collections.abc import Callable
from typing import Any

import pynvml

UNKNOWN = -1

READINGS: dict[str, Callable[[Any], int]] = {
    "utilisation_percent": lambda gpu: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
    # Version 2 leaves out the half gigabyte or so that the driver reserves, as nvidia-smi does.
    "memory_bytes": lambda gpu: pynvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2).used,
    "sm_clock_mhz": lambda gpu: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_SM),
    "memory_clock_mhz": lambda gpu: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_MEM),
    "power_mw": lambda gpu: pynvml.nvmlDeviceGetPowerUsage(gpu),
}


def _answer(question: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return question(*arguments)
    except pynvml.NVMLError:
        return None


def gpus() -> dict[str, Any]:
    """Handles by UUID: none without a driver, and without those that this user may not see."""
    _answer(pynvml.nvmlInit)
    handles = [
        _answer(pynvml.nvmlDeviceGetHandleByIndex, index)
        for index in range(_answer(pynvml.nvmlDeviceGetCount) or 0)
    ]
    return {uuid: gpu for gpu in handles if gpu and (uuid := _answer(pynvml.nvmlDeviceGetUUID, gpu))}


def read(gpu: Any) -> dict[str, int]:
    answers = {name: _answer(reading, gpu) for name, reading in READINGS.items()}
    return {name: UNKNOWN if value is None else value for name, value in answers.items()}


def name_of(gpu: Any) -> str:
    return str(_answer(pynvml.nvmlDeviceGetName, gpu))


def driver_version() -> str:
    return str(_answer(pynvml.nvmlSystemGetDriverVersion))
