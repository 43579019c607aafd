"""Finds a kernel, and each of its variants, again in another build's capture."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from gputime.analysis.names import without_parameters
from gputime.analysis.variants import Variant
from gputime.vendors.symbols import demangled

Item = TypeVar("Item")
Pairs = list[tuple[Item | None, Item | None]]

# What nvcc puts before the names of static kernels, and into those of internal namespaces.
_STATIC = re.compile(r"^__nv_static_\d+__\w+?_(?=_Z)")
_OF_THE_BUILD = re.compile(r"(_INTERNAL|_GLOBAL__N)_\w+::|\(anonymous namespace\)::|\[abi:[^]]*]")
# The numbers of lambdas, and of the kernels that torch.compile and XLA generate.
_RUNNING_NUMBERS = re.compile(r"(?<=lambda)\d+|(^triton_\w+?|fusion)(_\d+)+$")


def _unbuilt(symbol: str) -> str:
    return _OF_THE_BUILD.sub("", demangled(_STATIC.sub("", symbol)))


def _paired(
    before: Iterable[Item], after: Iterable[Item], keys: Sequence[Callable[[Item], Hashable]]
) -> Pairs[Item]:
    """By each key in turn, where it fits one of each side."""
    pairs: Pairs[Item] = []
    for key in keys:
        groups: dict[Hashable, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
        for side, items in enumerate((before, after)):
            for item in items:
                groups[key(item)][side].append(item)
        pairs += [(old[0], new[0]) for old, new in groups.values() if len(old) == len(new) == 1]
        before, after = (
            [
                item
                for group in groups.values()
                if not len(group[0]) == len(group[1]) == 1
                for item in group[side]
            ]
            for side in (0, 1)
        )
    return [*pairs, *((item, None) for item in before), *((None, item) for item in after)]


def paired_kernels(before: Iterable[str], after: Iterable[str]) -> Pairs[str]:
    """Of mangled names. Template arguments must agree; parameters need not."""
    return _paired(
        before,
        after,
        [
            lambda symbol: symbol,
            _unbuilt,
            lambda symbol: without_parameters(_unbuilt(symbol)),
            lambda symbol: _RUNNING_NUMBERS.sub(r"\1", without_parameters(_unbuilt(symbol))),
        ],
    )


def paired_variants(
    kernels: Pairs[str], before: Mapping[str, list[Variant]], after: Mapping[str, list[Variant]]
) -> Pairs[Variant]:
    keys: list[Callable[[Variant], Hashable]] = [
        lambda variant: variant.shape,
        lambda variant: variant.shape[:3],  # launched alike
        lambda variant: variant.shape[1:2] + variant.shape[3:],  # built alike
        lambda variant: None,
    ]
    return [
        pair
        for old, new in kernels
        for pair in _paired(before.get(old or "", []), after.get(new or "", []), keys)
    ]
