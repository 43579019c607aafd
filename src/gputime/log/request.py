"""Reads CUDA_PROFILE's variables and its config file. What is wrong is said, and the log goes on."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gputime import units
from gputime.record.environment import LOG_SWITCHES
from gputime.vendors.nvidia.metrics import NAMED

CSV, _PAUSED = "profilelogformat csv", "enableonstart 0"
_COLUMNS = {
    *("timestamp", "gpustarttimestamp", "gpuendtimestamp", "gridsize", "gridsize3d", "threadblocksize"),
    *("dynsmemperblock", "stasmemperblock", "regperthread", "streamid", "cacheconfigexecuted"),
    *("cacheconfigrequested", "memtransfersize", "memtransferdir", "memtransferhostmemtype"),
}
# These ask for what the log has anyway.
_ALWAYS = {
    *("method", "gputime", "cputime", "occupancy", "countermodeaggregate", "conckerneltrace"),
    *("enableonstart 1", "profilelogformat kvp"),
}
_OPENCL_WORDS = {
    "threadblocksize": "workgroupsize",
    "stasmemperblock": "stapmemperworkgroup",
    "grid": "ndrange",
    "thread": "workitem",
}
_MOST_BYTES = 1 << 20


def in_opencl_words(column: str) -> str:
    return functools.reduce(lambda text, words: text.replace(*words), _OPENCL_WORDS.items(), column)


@dataclass
class LogRequest:
    config: list[str] = field(default_factory=list)  # its options, in lower case
    path: str | None = None

    @property
    def counters(self) -> list[str]:
        return [option for option in self.config if option in NAMED]

    @property
    def starts_paused(self) -> bool:
        return _PAUSED in self.config

    @property
    def invalid(self) -> list[str]:
        known = {*_COLUMNS, *_ALWAYS, CSV, _PAUSED, *NAMED}
        return [option for option in self.config if option not in known]


def _variable(environment: Mapping[str, str], suffix: str) -> tuple[str, str]:
    """The name under which it is set, and its value."""
    values = ((name + suffix, environment.get(name + suffix, "").strip()) for name in LOG_SWITCHES)
    return next(((name, value) for name, value in values if value and (suffix or value.strip("0"))), ("", ""))


def _is_on(environment: Mapping[str, str], suffix: str, otherwise: str, say: Callable[[str], None]) -> bool:
    name, value = _variable(environment, suffix)
    if value not in ("", "0", "1"):
        say(f"{name} is '{value}', so {otherwise}. Set it to 1 or 0.")
    return value == "1"


def _config(name: str, path: str, say: Callable[[str], None]) -> list[str]:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_BYTES)
        if "\0" in text or len(text) == _MOST_BYTES:
            raise OSError(0, "It is not a short text in UTF-8")
    except OSError as error:
        say(f"{name} is {path}, which cannot be read, so the log has the default columns. {error.strerror}.")
        return []
    cuda_words = {in_opencl_words(column): column for column in _COLUMNS}
    options = (" ".join(line.partition("#")[0].lower().split()) for line in text.splitlines())
    return list(dict.fromkeys(cuda_words.get(option, option) for option in options if option))


def request_in(environment: Mapping[str, str], say: Callable[[str], None]) -> LogRequest:
    """What the log is to look like, whether or not one is asked for."""
    name, path = _variable(environment, "_CONFIG")
    config = _config(name, path, say) if path else []
    config += [CSV] * _is_on(environment, "_CSV", "the log is not CSV", say)
    request = LogRequest(config, _variable(environment, "_LOG")[1] or None)
    if request.invalid:
        say(
            f"{path} has options that are unknown or have no equivalent, and are left out: "
            f"{units.some(request.invalid, 10)}."
        )
    return request


def log_asked(environment: Mapping[str, str], say: Callable[[str], None]) -> LogRequest | None:
    return request_in(environment, say) if _is_on(environment, "", "no log is written", say) else None
