"""How far this host's clock may be from true time, as its time service has told the kernel."""

import ctypes

# Of struct timex, in longs. With its `modes` zero, adjtimex only reads.
_LONGS, _MAXERROR_US = 32, 3
_UNSYNCHRONISED = 5


def clock_error_ns() -> int | None:
    timex = (ctypes.c_long * _LONGS)()
    state = ctypes.CDLL(None).adjtimex(timex)
    return timex[_MAXERROR_US] * 1000 if 0 <= state < _UNSYNCHRONISED and timex[_MAXERROR_US] else None
