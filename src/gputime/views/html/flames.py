"""The page's data on the trees of ranges and callers."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gputime.analysis.scopes import Tree
from gputime.views.html.document import packed
from gputime.views.parts import outside_of, words_for
from gputime.views.terminal import printable

_MOST_NODES = 4000
_SUMS = ("gpu_ns", "launches", "host_ns", "calls")


def _contents(tree: Tree) -> dict[str, Any]:
    """The nodes that are greatest by any measure. The others count in those above them."""
    nodes, _ = tree.ranked()
    shown = np.zeros(len(tree.parents) + 1, bool)  # the last is where a root's parent leads
    for name in _SUMS:
        greatest = nodes[np.argsort(-tree.sums[name][nodes], kind="stable")[: _MOST_NODES // len(_SUMS)]]
        while len(greatest := greatest[~shown[greatest]]):
            shown[greatest], shown[-1] = True, True
            greatest = tree.parents[greatest]
    walked = tree.walk(nodes[shown[nodes]])
    labels = tree.described(tree.labels[[node for _, node in walked]])
    rows = [
        (depth, printable(words_for(label, tree.kind)), *(int(tree.sums[name][node]) for name in _SUMS))
        for (depth, node), label in zip(walked, labels, strict=True)
    ]
    if (small := nodes[~shown[nodes] & (tree.parents[nodes] < 0)]).size:
        rows.append(
            (0, f"({len(small):,} small ones)", *(int(tree.sums[name][small].sum()) for name in _SUMS))
        )
    rows += [(0, words, *(sums[name] for name in _SUMS)) for words, sums in outside_of(tree)]
    return {
        "kind": tree.kind,
        "columns": ["depth", "name", *_SUMS],
        "rows": rows,
        "left_out": len(nodes) - len(walked),
    }


def flame_data(trees: Iterable[Tree]) -> str:
    return packed("flames", list(map(_contents, trees)))
