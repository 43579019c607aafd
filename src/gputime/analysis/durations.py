"""Histograms of the kernels' launch times."""

from collections.abc import Sequence

import numpy as np

from gputime.analysis.results import Kernel
from gputime.capture.store import Store

BINS = 32
_COUNTS = f"""
    SELECT kernel, least(floor(ln(greatest(gpu_ns, 1) / low) * scale), {BINS - 1})::INTEGER AS bin, count(*)
    FROM launches JOIN (
        SELECT process, shape, kernel, low, {BINS} / greatest(ln(high / low), 1e-9) AS scale
        FROM shapes JOIN (
            SELECT unnest($symbols::VARCHAR[]) AS mangled_name, unnest(range(len($symbols))) AS kernel,
                   unnest($lows::DOUBLE[]) AS low, unnest($highs::DOUBLE[]) AS high
        ) USING (mangled_name)
    ) USING (process, shape) WHERE gpu_ns NOT NULL GROUP BY ALL
"""


def durations_of(store: Store, kernels: Sequence[Kernel]) -> list[list[int]]:
    """For each, its launches in bins of equal ratio, from its shortest to its longest."""
    counts = np.zeros((len(kernels), BINS), np.int64)
    for kernel, position, count in store.rows(
        _COUNTS,
        symbols=[kernel.mangled_name for kernel in kernels],
        lows=[kernel.min_ns or 1 for kernel in kernels],
        highs=[kernel.max_ns or 1 for kernel in kernels],
    ):
        counts[kernel, position] = count
    return list(counts.tolist())
