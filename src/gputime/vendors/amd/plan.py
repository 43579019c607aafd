"""Turns the names that users give into the passes of one architecture. Each pass is a run of the program."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from gputime.errors import GputimeError
from gputime.vendors.amd.metrics import ALIASES, COMMON, DEFAULT, NAMES, RETIRED, SETS, defined, described
from gputime.vendors.formulas import Metric

# The counters that each block has room for. rocprofv3 fails or hangs on more.
SLOTS = {
    "SQ": 8,
    "TCC": 4,
    "GL2C": 4,
    "TCP": 4,
    "TCA": 4,
    "TA": 2,
    "TD": 2,
    "GRBM": 2,
    "CPC": 2,
    "CPF": 2,
    "SPI": 6,
}
_RAW = re.compile(rf"((?:{'|'.join(SLOTS)}|SQC)_\w+?)(_(?:sum|max|min|avr))?", re.IGNORECASE | re.ASCII)
# No launch has none, so a pass that counts none has failed.
CANARY = "SQ_WAVES"
_SPELLED = {name.lower(): name for name in [*NAMES, *ALIASES, *RETIRED, *COMMON, *SETS]}


def is_amds(typed: str) -> bool:
    name = _SPELLED.get(typed.lower(), "")
    return name in RETIRED or bool(described(name)) or ("__" not in typed and bool(_RAW.fullmatch(typed)))


def refuse_retired(typed: str) -> None:
    if (name := _SPELLED.get(typed.lower(), "")) in RETIRED:
        raise GputimeError(f"{name} has no value on any present GPU. {RETIRED[name]}")


def counters_for(name: str, arch: str) -> list[str] | None:
    """None if the architecture lacks it."""
    if name in COMMON:
        source = re.search(r"[A-Z]\w+", COMMON[name])
        return counters_for(source[0], arch) if source else None
    if described(name):
        found: tuple[Metric, bool] | None = defined(name, arch)
        return found[0].inputs if found else None
    return [name]


def resolved(typed: Sequence[str], arch: str) -> list[str]:
    names = []
    for word in typed:
        refuse_retired(word)
        raw, name = _RAW.fullmatch(word), _SPELLED.get(word.lower())
        if name is None and not raw:
            near = [_SPELLED[match] for match in difflib.get_close_matches(word.lower(), _SPELLED)]
            guess = f" Did you mean {' or '.join(near)}?" if near else ""
            raise GputimeError(f"'{word}' is not a metric of AMD GPUs.{guess} To list them: gputime metrics")
        members = SETS.get(name, [name]) if name else [raw[1].upper() + (raw[2] or "").lower()] if raw else []
        if not (known := [member for member in members if counters_for(member, arch)]):
            raise GputimeError(f"{arch} has no counters for {name}. To list its metrics: gputime metrics")
        names += known
    return list(dict.fromkeys(names))


def _fits(counters: Sequence[str]) -> bool:
    events = {re.sub(r"_(sum|max|min|avr)$", "", name) for name in counters}
    blocks = Counter(name.partition("_")[0].replace("SQC", "SQ") for name in events)
    return all(count <= SLOTS[block] for block, count in blocks.items())


def passes_for(asked: Sequence[str], arch: str) -> tuple[list[list[str]], list[str]]:
    """Each pass's counters, and the metrics that they give. All of a metric's counters share a pass."""
    passes, metrics = [[CANARY]], []
    for name in dict.fromkeys([*asked, *DEFAULT]):
        if not (counters := counters_for(name, arch)):
            continue
        roomy = sorted(
            (one for one in passes if _fits([*one, *counters])), key=lambda one: len({*counters} - {*one})
        )
        if not roomy and name in asked:
            passes.append([CANARY])
            roomy = passes[-1:]
        if roomy:
            roomy[0][:] = dict.fromkeys([*roomy[0], *counters])
            metrics.append(name)
    return passes, metrics
