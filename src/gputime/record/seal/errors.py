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


def errors_of(stream: Stream, batches: list[Rows], clocks: Clocks) -> list[Error]:
    if not batches:
        return []
    failed = np.concatenate(batches)
    failed = failed[~np.isin(failed["result"], CUDA_ANSWERS)]
    # Of calls that share an id, the outermost ends last, and has the result that the program saw.
    failed = failed[np.argsort(failed["end_ns"], kind="stable")[::-1]]
    failed = failed[np.unique(failed["call"], return_index=True)[1]]
    launches = stream.table("Failure")
    asked = np.zeros(len(failed), launches.dtype)
    _, in_failed, in_launches = np.intersect1d(failed["call"], launches["call"], return_indices=True)
    asked[in_failed] = launches[in_launches]

    explanations = _explanations(stream)
    groups = np.rec.fromarrays([failed["name"], failed["result"], asked["name"]])
    _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    errors = []
    for first, calls in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
        call, launch = failed[first], asked[first]
        name, code = plain_name(stream.strings[call["name"]]), int(call["result"])
        lines = _lines_for(call, explanations)
        symbol = stream.strings[launch["name"]]
        errors.append(
            Error(
                call=name,
                kind=kind_of(name),
                code=code,
                name=error_name(name, code),
                harmless=code in CUDA_PROBES and kind_of(name) not in LAUNCH_KINDS,
                calls=calls,
                first_ns=int(clocks.host(failed["start_ns"][first : first + 1])[0]),
                kernel=demangled(symbol) or None,
                block_threads=int(launch["block_threads"]) or None,
                dynamic_shared_bytes=int(launch["dynamic_shared_bytes"])
                if launch["call"] and launch["dynamic_shared_bytes"] >= 0
                else None,
                driver_message=lines[-1] if lines else None,
            )
        )
    # A failed look-up only stands in for the launch that needed it.
    launch_codes = {error.code for error in errors if error.kind in LAUNCH_KINDS}
    return [error for error in errors if error.kind != "lookup" or error.code not in launch_codes]
