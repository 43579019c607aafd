"""When the collector has waited long enough for the GPU: collector/counters/patience.h asks."""

from collections.abc import Callable, Mapping

from gputime.capture.schema import INSTRUCTIONS, Recording
from gputime.errors import GputimeError
from gputime.vendors.symbols import demangled

PATIENCE = "GPUTIME_STALL_SECONDS"
_PATIENCE_S = 60.0
_SPEAK_UP_S = 10.0


class Patience:
    def __init__(
        self, recording: Recording, environment: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        typed = environment.get(PATIENCE, "").strip()
        if typed and not typed.isdecimal():
            raise GputimeError(f"{PATIENCE} is '{typed}'. Give it whole seconds, or 0 for no limit.")
        self._pass_s = float(typed or _PATIENCE_S) or float("inf")
        self._recording, self._say = recording, say
        self._spoken_of: set[str] = set()
        self.passes = 1

    def stalled(self, awaited: str, symbol: str, waited_ns: str) -> str | None:
        """Gives the reason to give up, once it is time to."""
        seconds, name = int(waited_ns) / 1e9, demangled(symbol) or "sampling"
        limit_s = self._pass_s * self.passes
        stalled = f"The launch of {name} has not ended after {seconds:.0f} s alone on the GPU."
        outlook = "If it waits for another kernel, it never will."
        fix = (
            "If it waits for another kernel or for the host, measure other kernels, with --kernel. If it is "
            f"only long, raise {PATIENCE}."
        )
        if awaited == "earlier work":
            stalled = (
                f"The work before {name} has not ended after {seconds:.0f} s, so {name} cannot run alone."
            )
        elif awaited == "stuck sampler":
            stalled = f"PC sampling has stalled for {seconds:.0f} s."
            outlook = fix = (
                "It does so beside another profiler or DCGM: end that, or run dcgmi profile --pause."
            )
        elif self._recording.depth == INSTRUCTIONS:
            outlook = f"Counting can slow a kernel a thousandfold. {outlook}"
        if seconds >= limit_s:
            if awaited.startswith("stuck"):
                self._recording.failures.append(f"{stalled} {fix} gputime ended the program.")
            return f"{stalled} {fix}"
        if seconds >= _SPEAK_UP_S and symbol not in self._spoken_of:
            self._spoken_of.add(symbol)
            limit = f" gputime gives up at {limit_s:.0f} s ({PATIENCE})." if limit_s < float("inf") else ""
            self._say(f"{stalled} {outlook}{limit}")
        return None
