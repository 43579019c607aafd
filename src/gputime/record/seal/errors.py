"""Groups failed calls, and joins them to the kernel they meant and to the driver's explanation."""

import re
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from gputime.capture.clocks import Clocks
from gputime.capture.schema import Error
from gputime.capture.stream import Rows, Stream
from gputime.vendors.calls import CUDA_ANSWERS, CUDA_PROBES, LAUNCH_KINDS, error_name, kind_of, plain_name
from gputime.vendors.symbols import demangled


@dataclass
class _Explanation:
    """The driver logs some lines about a failure, then one that says which code it returns."""

    time_ns: int
    code: int
    lines: list[str]


def _explanations(stream: Stream) -> list[_Explanation]:
    found = []
    lines: list[str] = []
    for time_ns, text in sorted(stream.table("Message").tolist(), key=lambda message: message[0]):
        line = stream.strings[text].strip()
        if closing := re.match(r"Returning (\d{1,9}) ", line):
            found.append(_Explanation(time_ns, int(closing[1]), lines))
            lines = []
        else:
            lines.append(line)
    return found


def _lines_for(call: np.void, explanations: list[_Explanation]) -> list[str]:
    # The runtime may look a kernel up, and fail, just before the launch call that reports it.
    lead_ns = 50_000_000
    position = bisect_right(explanations, int(call["end_ns"]), key=lambda explanation: explanation.time_ns)
    latest = explanations[position - 1] if position else None
    if latest and latest.code == call["result"] and latest.time_ns > int(call["start_ns"]) - lead_ns:
        return latest.lines
    return []


def _intents_of(failed: Rows, stream: Stream) -> Rows:
    """For each failed call, in order of id, the kernel that it meant; zeros where that is not known."""
    intents = stream.table("Intent")
    intents = intents[np.isin(intents["call"], failed["call"])]
    asked = np.zeros(len(failed), intents.dtype)
    positions = np.searchsorted(failed["call"], intents["call"])
    # A launch's own row comes last. Failing that, a call that looked several kernels up meant any of them.
    asked[positions] = intents
    unclear = positions[
        (asked["name"][positions] != intents["name"]) & (asked["block_threads"][positions] == 0)
    ]
    asked["name"][unclear] = 0

    # CUDA 13 looks a kernel up in a call of its own, just before the launch that reports the failure.
    lookups = [name for name in np.unique(failed["name"]) if kind_of(stream.strings[name]) == "lookup"]
    alike = (failed["result"][1:] == failed["result"][:-1]) & (failed["thread"][1:] == failed["thread"][:-1])
    heirs = np.flatnonzero(alike & np.isin(failed["name"][:-1], lookups) & (asked["name"][1:] == 0)) + 1
    asked["name"][heirs] = asked["name"][heirs - 1]
    return asked


def errors_of(stream: Stream, batches: list[Rows], clocks: Clocks) -> list[Error]:
    if not batches:
        return []
    failed = np.concatenate(batches)
    failed = failed[~np.isin(failed["result"], CUDA_ANSWERS)]
    # Of calls that share an id, the outermost ends last, and has the result that the program saw.
    failed = failed[np.argsort(failed["end_ns"], kind="stable")[::-1]]
    failed = failed[np.unique(failed["call"], return_index=True)[1]]
    asked = _intents_of(failed, stream)

    explanations = _explanations(stream)
    groups = np.rec.fromarrays([failed["name"], failed["result"], asked["name"]])
    _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    errors = []
    for first, calls in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
        call, launch = failed[first], asked[first]
        name, code = plain_name(stream.strings[call["name"]]), int(call["result"])
        kind, lines = kind_of(name), _lines_for(call, explanations)
        symbol = stream.strings[launch["name"]]
        shared_bytes = int(launch["dynamic_shared_bytes"])
        errors.append(
            Error(
                call=name,
                kind=kind,
                code=code,
                name=error_name(name, code),
                harmless=code in CUDA_PROBES and kind not in LAUNCH_KINDS,
                calls=calls,
                first_ns=int(clocks.host(failed["start_ns"][first : first + 1])[0]),
                kernel=demangled(symbol) or None,
                block_threads=int(launch["block_threads"]) or None,
                dynamic_shared_bytes=shared_bytes if launch["call"] and shared_bytes >= 0 else None,
                driver_message=lines[-1] if lines else None,
            )
        )
    # A failed look-up only stands in for the launch that needed it.
    launch_codes = {error.code for error in errors if error.kind in LAUNCH_KINDS}
    return [error for error in errors if error.kind != "lookup" or error.code not in launch_codes]
