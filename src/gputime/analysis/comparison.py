"""What changed between two captures. These fields are the keys of `diff --format json`."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gputime.analysis.gaps import gaps_of
from gputime.analysis.kernels import matching
from gputime.analysis.matching import paired_kernels, paired_variants
from gputime.analysis.names import short_names
from gputime.analysis.variants import Spread, Variant, variants_of, with_many_grids
from gputime.capture.store import Store

SCHEMA = 1
SLOWER, FASTER, SAME, NEW, GONE, UNTIMED = "slower", "faster", "same", "new", "gone", "untimed"
# Two runs of one program differ by this much however steady their launches are: see docs/diff.md.
_DRIFT_SHARE, _DRIFT_NS = 0.02, 64


@dataclass
class Change:
    """Of a time. Both figures are shares of the time before."""

    verdict: str
    change: float | None = None
    noise: float | None = None  # None without a spread: each side has one launch

    def exceeds(self, share: float) -> bool:
        return self.verdict == SLOWER and (self.change or 0) > share


@dataclass(kw_only=True)
class KernelChange(Change):
    name: str
    variants: int  # how many rows have this kernel
    before: dict[str, Any] | None
    after: dict[str, Any] | None

    @property
    def is_steady(self) -> bool:
        """In its time a launch, and in its calls."""
        calls = {side and side["calls"] for side in (self.before, self.after)}
        return self.verdict in (SAME, UNTIMED) and len(calls) == 1

    @property
    def rank(self) -> tuple[bool, int]:
        """First those that add or save most time, then the steady ones that take most."""
        old, new = (int((side or {}).get("gpu_ns") or 0) for side in (self.before, self.after))
        return self.is_steady, -(new if self.is_steady else abs(new - old))


@dataclass
class Run:
    program: str
    devices: list[str]
    depth: str
    wall_ns: int | None
    launches: int
    gpu_ns: int | None  # of the kernels


@dataclass
class Comparison:
    schema: int
    before: Run
    after: Run
    total: Change | None  # None without times
    kernels: list[KernelChange]
    warnings: list[str]
    doubts: list[str]  # why a regression could be missed


def _judged(before_ns: float, after_ns: float, error_ns: float | None, drift_ns: float) -> Change:
    noise_ns = (error_ns or 0) + _DRIFT_SHARE * before_ns + drift_ns
    verdict = SAME if abs(after_ns - before_ns) <= noise_ns else SLOWER if after_ns > before_ns else FASTER
    base_ns = max(before_ns, 1)
    return Change(verdict, (after_ns - before_ns) / base_ns, None if error_ns is None else noise_ns / base_ns)


def _error_of_means(sides: Sequence[tuple[int, Spread]]) -> float | None:
    """About Student's bound for 99.5%. A side with one launch is taken to spread like the other."""
    if not (known := [spread.variance for _, spread in sides if spread.variance is not None]):
        return None
    variance = sum(
        (known[0] if spread.variance is None else spread.variance) / calls for calls, spread in sides
    )
    return (3 + 6 / sum(calls - 1 for calls, _ in sides)) * math.sqrt(variance)


def _change_a_launch(old: Variant, new: Variant) -> tuple[Change, Spread | None, Spread | None]:
    """By the capped means, unless only the plain ones tell a change: a few launches can make all of it."""
    tried = [
        (
            _judged(
                one.mean_ns, other.mean_ns, _error_of_means([(old.calls, one), (new.calls, other)]), _DRIFT_NS
            ),
            one,
            other,
        )
        for one, other in ((old.capped, new.capped), (old.plain, new.plain))
        if one and other
    ]
    return min(tried, key=lambda found: found[0].verdict == SAME, default=(Change(UNTIMED), None, None))


def _side(variant: Variant | None, spread: Spread | None) -> dict[str, Any] | None:
    if variant is None:
        return None
    names = ("mangled_name", "full_name", "calls", "gpu_ns", "occupancy", "metrics", "instructions")
    each_ns = spread and round(spread.mean_ns)
    return {**{name: getattr(variant, name) for name in names}, "each_ns": each_ns, **variant.shape._asdict()}


def _kernel_changes(pairs: Sequence[tuple[Variant | None, Variant | None]]) -> list[KernelChange]:
    latest = [variant for old, new in pairs if (variant := new or old)]
    names = short_names({variant.full_name for variant in latest})
    rows, changes = Counter(names[variant.full_name] for variant in latest), []
    for (old, new), variant in zip(pairs, latest, strict=True):
        change, one, other = (
            _change_a_launch(old, new)
            if old and new
            else (Change(NEW if new else GONE), variant.capped, variant.capped)
        )
        name = names[variant.full_name]
        changes.append(
            KernelChange(
                **vars(change),
                name=name,
                variants=rows[name],
                before=_side(old, one),
                after=_side(new, other),
            )
        )
    return sorted(changes, key=lambda change: (*change.rank, change.name))


def _run(store: Store, variants: Sequence[Variant]) -> Run:
    recording = store.recording
    return Run(
        recording.program,
        sorted(device.name for device in store.devices.values()),
        recording.depth,
        recording.wall_ns,
        sum(variant.calls for variant in variants),
        sum(variant.gpu_ns or 0 for variant in variants) if recording.timed else None,
    )


def _total(before: Run, after: Run, variants: Iterable[Variant]) -> Change | None:
    if not before.gpu_ns or after.gpu_ns is None:
        return None
    spreads = [
        (one.calls, one.plain.variance) for one in variants if one.plain and one.plain.variance is not None
    ]
    error_ns = 3 * math.sqrt(sum(calls * variance for calls, variance in spreads)) if spreads else None
    return _judged(before.gpu_ns, after.gpu_ns, error_ns, _DRIFT_NS)


def _doubts(name: str, store: Store, run: Run) -> list[str]:
    recording = store.recording
    doubts = [f"{name} is incomplete. {gap}" for gap in gaps_of(store)]
    if ending := recording.signal or recording.exit_code:
        doubts.append(f"The program failed in {name} ({ending}).")
    if run.gpu_ns is None:
        doubts.append(
            f"{name} has no times, as --instructions records none. Add --hotspots, or record it plain."
        )
    return doubts + [f"{name} has no kernels."] * (not run.launches)


def _warnings(before: Store, after: Store, old: Run, new: Run) -> list[str]:
    warnings = []
    if old.devices != new.devices:
        one, other = (", ".join(run.devices) or "none" for run in (old, new))
        warnings.append(f"The devices differ: {one} before, {other} after. So may the times, for that alone.")
    elif before.devices.keys() != after.devices.keys():
        warnings.append(
            "The devices differ: they are other cards of the same model, whose clocks may not be equal."
        )
    if alone := [name for name, store in (("BEFORE", before), ("AFTER", after)) if store.ran_alone]:
        warnings.append(
            f"Launches ran alone for their counters in {' and '.join(alone)}, so times are not the "
            "program's own."
        )
    return warnings


def compare(before: Store, after: Store, pattern: str | None) -> Comparison:
    stores = (before, after)
    symbols = [
        [name for (name,) in store.rows("SELECT DISTINCT mangled_name FROM shapes")] for store in stores
    ]
    kernels, many = paired_kernels(*symbols), with_many_grids(before) | with_many_grids(after)
    if pattern is not None:
        wanted = matching(pattern, *stores)
        kernels = [pair for pair in kernels if wanted & set(pair)]
    pooled = {symbol for pair in kernels if many & set(pair) for symbol in pair if symbol}
    pairs = paired_variants(kernels, variants_of(before, pooled), variants_of(after, pooled))
    sides = [
        [variant for variant in side if variant]
        for side in ([old for old, _ in pairs], [new for _, new in pairs])
    ]
    old, new = _run(before, sides[0]), _run(after, sides[1])
    return Comparison(
        SCHEMA,
        old,
        new,
        _total(old, new, [*sides[0], *sides[1]]),
        _kernel_changes(pairs),
        _warnings(before, after, old, new),
        _doubts("BEFORE", before, old) + _doubts("AFTER", after, new),
    )
