"""The functions of an AMD code object, and the resources of its kernels."""

import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgpack

from gputime.vendors.elf import Damaged, Elf, part

_EM_AMDGPU, _METADATA, _FUNCTION = 224, 32, 2
_NOTE = struct.Struct("<III")


class Resources(NamedTuple):
    vgprs: int  # with the accumulators
    sgprs: int
    lds_bytes: int
    scratch_bytes: int
    wave_size: int
    most_threads: int
    pairs_units: bool


class Function(NamedTuple):
    symbol: str
    address: int
    size: int
    resources: Resources | None  # None for a device function


def is_one(file: Elf) -> bool:
    return bool(file.header["machine"] == _EM_AMDGPU)


def _metadata(file: Elf) -> Iterator[dict[str, Any]]:
    notes, at = file.named(".note"), 0
    while at + _NOTE.size <= len(notes):
        name_bytes, size, kind = _NOTE.unpack_from(notes, at)
        start = at + _NOTE.size + -(-name_bytes // 4) * 4
        at = start + -(-size // 4) * 4
        if kind == _METADATA:
            try:
                yield dict(msgpack.unpackb(part(notes, start, size, "its metadata")))
            except (ValueError, TypeError, msgpack.UnpackException) as error:
                raise Damaged("its metadata cannot be read") from error


def arch_of(file: Elf) -> str:
    for described in _metadata(file):
        if found := re.search(r"gfx[\w-]+", str(described.get("amdhsa.target")), re.ASCII):
            return found[0]
    raise Damaged("its metadata names no architecture, as that of ROCm 4.1 and later does")


def _resources(kernel: dict[str, Any]) -> Resources:
    names = (
        "vgpr_count",
        "sgpr_count",
        "group_segment_fixed_size",
        "private_segment_fixed_size",
        "wavefront_size",
    )
    vgprs, sgprs, lds_bytes, scratch_bytes, wave_size = (int(kernel[f".{name}"]) for name in names)
    most_threads, pairs_units = (
        int(kernel[".max_flat_workgroup_size"]),
        kernel.get(".workgroup_processor_mode", 1),
    )
    return Resources(vgprs, sgprs, lds_bytes, scratch_bytes, wave_size, most_threads, bool(pairs_units))


def functions_of(file: Elf) -> list[Function]:
    """In order of their addresses."""
    try:
        listed = [kernel for described in _metadata(file) for kernel in described.get("amdhsa.kernels", ())]
        kernels = {kernel[".symbol"].removesuffix(".kd"): _resources(kernel) for kernel in listed}
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise Damaged("its metadata lacks a kernel's resources") from error
    symbols, names = file.all_symbols()
    symbols = symbols[symbols["info"] & 15 == _FUNCTION]
    found = zip(
        file.texts(names, symbols["name"]), symbols["value"].tolist(), symbols["size"].tolist(), strict=True
    )
    return sorted(
        (Function(*one, kernels.get(one[0])) for one in found), key=lambda function: function.address
    )
