"""Seals launch shapes, adding what the collector leaves to Python: names, grids and occupancy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.parquet import NULL, Columns, Labels
from gputime.capture.stream import Rows, Stream, optional
from gputime.record.seal.devices import Devices
from gputime.vendors.demand import Demand
from gputime.vendors.nvidia.occupancy import occupancy
from gputime.vendors.symbols import demangled

# A kernel compiled to fewer is launched with this many, which is what CUPTI and ncu report.
_FEWEST_LAUNCH_REGISTERS = 16


def shape_columns(stream: Stream, shapes: Rows, devices: Devices) -> Columns:
    registers = shapes["registers"]
    np.maximum(registers, _FEWEST_LAUNCH_REGISTERS, out=registers, where=registers >= 0)
    names, name_positions = np.unique(shapes["name"], return_inverse=True)
    symbols = [stream.strings[name] or "(unnamed)" for name in names]
    columns: dict[str, NDArray[Any] | Labels] = {
        "shape": np.arange(len(shapes)),
        "mangled_name": Labels(name_positions, symbols),
        "full_name": Labels(name_positions, [demangled(symbol) for symbol in symbols]),
        "device": devices.labels(shapes["device"]),
        "local_bytes": _local_bytes(stream, shapes),
        "shared_config_bytes": np.where(
            shapes["shared_config_bytes"] > 0, shapes["shared_config_bytes"], NULL
        ),
        **{field: shapes[field] for field in ("registers", "static_shared_bytes", "dynamic_shared_bytes")},
        **optional(shapes, "context", "cache_requested", "cache_executed"),
    }
    for axis in "xyz":
        threads, block = (shapes[f"{part}_{axis}"].astype(np.int64) for part in ("threads", "block"))
        columns[f"threads_{axis}"] = threads
        columns[f"block_{axis}"] = np.where(block > 0, block, NULL)
        columns[f"grid_{axis}"] = np.where(block > 0, -(-threads // np.maximum(block, 1)), NULL)
    return {**columns, **_occupancy_columns(shapes, devices)}


def _distinct(*columns: NDArray[Any]) -> tuple[list[list[int]], NDArray[np.intp]]:
    """The distinct rows of the columns, and each row's position among them."""
    packed = np.ascontiguousarray(np.column_stack(columns), np.int64)
    _, firsts, positions = np.unique(
        packed.view(f"V{8 * len(columns)}").ravel(), return_index=True, return_inverse=True
    )
    return packed[firsts].tolist(), positions


def _local_bytes(stream: Stream, shapes: Rows) -> NDArray[Any]:
    """Null where two builds of a kernel have the same name and registers, and differ in this."""
    known: dict[tuple[str, int], int] = {}
    for name, registers, local_bytes in stream.table("Function").tolist():
        key = (stream.strings[name], max(registers, _FEWEST_LAUNCH_REGISTERS))
        known[key] = local_bytes if known.get(key, local_bytes) == local_bytes else NULL
    kernels, positions = _distinct(shapes["name"], shapes["registers"])
    found = np.array(
        [known.get((stream.strings[name], registers), NULL) for name, registers in kernels], np.int32
    )
    return np.where(shapes["local_bytes"] >= 0, shapes["local_bytes"], found[positions])


def _occupancy_columns(shapes: Rows, devices: Devices) -> Columns:
    demands, positions = _distinct(
        shapes["device"],
        shapes["block_x"] * shapes["block_y"] * shapes["block_z"],
        shapes["registers"],
        shapes["static_shared_bytes"] + shapes["dynamic_shared_bytes"],
        shapes["shared_config_bytes"],
    )
    results = [occupancy(devices.by_id[device].limits, Demand(*demand)) for device, *demand in demands]
    return {
        "occupancy": np.array([result.fraction if result else NULL for result in results], float)[positions],
        "occupancy_limiter": Labels(
            positions, [result.limiters[0] if result and result.limiters else "" for result in results]
        ),
    }
