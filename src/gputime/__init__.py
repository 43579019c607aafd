"""`time` for GPU programs. docs/python.md describes this interface."""

import contextlib
import importlib
from typing import TYPE_CHECKING, Any

from gputime.errors import GputimeError
from gputime.record.environment import stand_by

if TYPE_CHECKING:
    from gputime.api.block import Session, profile
    from gputime.api.capture import Capture, Summary, load
    from gputime.api.marks import range
    from gputime.api.running import run

__all__ = ["Capture", "GputimeError", "Session", "Summary", "load", "profile", "range", "run"]

# Imported on first use: a program that only marks ranges needs neither NumPy nor DuckDB.
_HOMES = {
    "Session": "block",
    "profile": "block",
    "Capture": "capture",
    "Summary": "capture",
    "load": "capture",
    "range": "marks",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gputime' has no attribute '{name}'")
    globals()[name] = getattr(importlib.import_module(f"gputime.api.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


with contextlib.suppress(GputimeError):  # a broken installation says so where it is used
    stand_by()
