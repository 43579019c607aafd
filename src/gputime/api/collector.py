"""The collector, inside this process: collector/bridge/block.cpp."""

import ctypes
import functools

from gputime.native import native_file
from gputime.record.environment import COLLECTOR


@functools.cache
def collector() -> ctypes.CDLL:
    library = ctypes.CDLL(str(native_file(COLLECTOR)))
    for name, arguments, result in (
        ("gputimeIsRecorded", [], ctypes.c_bool),
        ("gputimeBegin", [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_bool], None),
        ("gputimeEnd", [ctypes.c_uint64], ctypes.c_bool),
        ("gputimeOpenRange", [ctypes.c_char_p], ctypes.c_uint64),
        ("gputimeCloseRange", [ctypes.c_uint64], None),
    ):
        function = getattr(library, name)
        function.argtypes, function.restype = arguments, result
    return library
