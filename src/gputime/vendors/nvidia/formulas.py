"""PerfWorks names, and how chips spell them."""

import re
from collections.abc import Mapping
from typing import Any

from gputime.vendors.formulas import computed

TIME = "gpu__time_duration.sum"

_RENAMED = {
    r"^(dram__\w+?)_(read|write)\.": r"\1_op_\2.",  # GB20x
    r"_pipe_fp16\.": "_pipe_fma_type_fp16.",  # GA10x and later
    # For the sampler. With the plain ones, an H100 sends each sample in 30 pieces, at six times the cost.
    r"(tensor_cycles_active|^sm__warps_active|^sm__inst_executed)\.": r"\1_realtime.",
}


def spellings(name: str) -> list[str]:
    """What a counter may be called: first as the formulas have it."""
    return [name, *(re.sub(old, new, name) for old, new in _RENAMED.items())]


def parts_of(name: str) -> tuple[str, str]:
    """A PerfWorks name's base, which may have dots of its own, and its suffixes."""
    match = re.match(r".*?__\w*|[^.]*", name)
    assert match
    return match[0], name[match.end() :]


def is_additive(name: str) -> bool:
    """Whether its value over several samples is the sum of theirs."""
    return bool(re.fullmatch(r"[\w.]+\.(sum|avg)(\.peak_sustained_(active|elapsed))?", name))


def evaluate(formula: str, values: Mapping[str, Any]) -> Any:
    return computed(
        formula, lambda name: next((values[one] for one in spellings(name) if one in values), None)
    )
