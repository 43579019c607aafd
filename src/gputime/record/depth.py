"""What a run is to measure beyond the trace."""

import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field

from gputime.capture.schema import COUNTERS, HOTSPOTS
from gputime.errors import GputimeError
from gputime.record.ranks import job_in

# Launches of each kernel and shape; under --counters, after its cold first one.
FEW_LAUNCHES = 3


@dataclass
class Depth:
    """One of the depths, and which launches it measures."""

    name: str
    metrics: list[str] = field(default_factory=list)  # beyond the default set of --counters
    kernel: re.Pattern[str] | None = None
    range: str | None = None
    skip: int | None = None
    launches: int | None = FEW_LAUNCHES  # None is all

    @property
    def drops_cold(self) -> bool:
        """A first launch is measured in case it stays the only one, and dropped if more come."""
        return self.name == COUNTERS and self.skip is None and self.launches is not None

    @property
    def chooses_launches(self) -> bool:
        """If not, all are sampled, and the samples are narrowed to the kernels afterwards."""
        return self.name != HOTSPOTS or (self.range, self.skip, self.launches) != (None, None, None)

    @property
    def span(self) -> tuple[int, int]:
        """The first launch of each kernel and shape that is measured, and the first that is not again."""
        first, never = self.skip or 0, 1 << 63
        end = never if self.launches is None else first + self.launches + self.drops_cold
        return min(first, never), min(end, never)


def input_position(
    environment: Mapping[str, str], part: str = "depth", fix: str = "Ask for one depth at a time"
) -> int | None:
    """For a program that is to run once for each part: where its input file begins. Raises if it cannot."""
    if job_in(environment):
        raise GputimeError(f"Each {part} runs the program anew, which one rank of a job cannot do. {fix}.")
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return None
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        raise GputimeError(
            f"Each {part} runs the program anew, and piped input can be read only once. {fix}, or give the "
            "input as < FILE or < /dev/null."
        )
    return os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
