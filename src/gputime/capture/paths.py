"""Merges the members of a forest that have the same labels all the way from the root."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NONE = -1
Positions = NDArray[np.intp]


class Paths(NamedTuple):
    """They are numbered level by level."""

    of_members: Positions  # NONE for one that lies too deep, or was left out
    examples: Positions  # a member of each
    parents: Positions
    levels: list[slice]


def paths_of(parents: Positions, labels: NDArray[Any], members: Positions, most_levels: int) -> Paths:
    paths = np.full(len(parents) + 1, NONE)  # the last is where NONE leads
    examples, levels, label_count = np.empty(0, np.intp), list[slice](), int(labels.max(initial=0)) + 1
    while len(levels) < most_levels:
        ready = (parents[members] == NONE) | (paths[parents[members]] != NONE)
        level, members = members[ready], members[~ready]
        if len(level) == 0:
            break
        keys = paths[parents[level]] * label_count + labels[level]
        _, firsts, twins = np.unique(keys, return_index=True, return_inverse=True)
        paths[level] = len(examples) + twins
        levels.append(slice(len(examples), len(examples) + len(firsts)))
        examples = np.append(examples, level[firsts])
    return Paths(paths[:-1], examples, paths[parents[examples]], levels)
