"""Gives a process's devices keys that hold across processes."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.capture.parquet import Labels
from gputime.capture.schema import Context, Device
from gputime.capture.stream import Stream

_DESCRIPTION = ("id", "name", "uuid", "kind", "memory_bytes")


class Devices:
    def __init__(self, stream: Stream) -> None:
        self.by_id: dict[int, Device] = {}
        rows = stream.table("Device")
        namesakes: Counter[str] = Counter()
        for row in rows[np.unique(rows["id"], return_index=True)[1]]:
            name, uuid, kind = (stream.strings[row[field]] for field in ("name", "uuid", "kind"))
            namesakes[name] += 1
            limits = {
                field: int(row[field])
                for field in rows.dtype.names or ()
                if field not in _DESCRIPTION and row[field]
            }
            key = uuid or f"{name} #{namesakes[name]}"
            self.by_id[int(row["id"])] = Device(
                key, name, uuid or None, kind, int(row["memory_bytes"]), limits
            )
        self.contexts = [
            Context(number, device, self.by_id[device].key)
            for number, device in dict(stream.table("Context").tolist()).items()
            if device in self.by_id
        ]

    def labels(self, ids: NDArray[Any]) -> Labels:
        """Null for a negative id. A device whose description was lost gets a bare one."""
        distinct, positions = np.unique(ids, return_inverse=True)
        for number in set(distinct[distinct >= 0].tolist()) - self.by_id.keys():
            self.by_id[number] = Device(f"device {number}", f"device {number}", None, "gpu", 0, {})
        return Labels(
            positions, [self.by_id[number].key if number >= 0 else "" for number in distinct.tolist()]
        )
