"""`gputime env`."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping

from gputime.cli.output import complain, destination
from gputime.cli.run import starting_environment
from gputime.native import native_file
from gputime.record.environment import (
    DRIVERS,
    DRIVERS_COPY,
    INJECTION,
    LAYERS,
    NVTX,
    arming_for_logs,
    is_taken,
)

_SHELLS = ("sh", "csh", "fish")
_NSIGHT_FOLDER = "/gputime/lib/nsight"
_TCL = '\\"$[]{}'


def _escaped(text: str, special: str, quote: str) -> str:
    return quote + re.sub(f"[{re.escape(special)}]", r"\\\g<0>", text) + quote


def _matlab(ours: Mapping[str, str]) -> Iterator[str]:
    for name, value in ours.items():
        text, old = "'" + value.replace("'", "''") + "'", f"getenv('{name}')"
        if name in (INJECTION, NVTX):
            yield f"if isempty({old}), setenv('{name}', {text}); end"
        elif name in (LAYERS, DRIVERS):
            joined = f"[{text} ':' {old}]" if name == LAYERS else f"[{old} ':' {text}]"
            yield f"if isempty(strfind({old}, {text}))"
            yield f"    setenv('{name}', regexprep({joined}, '^:|:$', ''));"
            yield "end"
        else:
            yield f"setenv('{name}', {text});"
    yield f"setenv('{DRIVERS_COPY}', getenv('{DRIVERS}'));"


def _module(ours: Mapping[str, str]) -> Iterator[str]:
    yield from ["#%Module", 'module-whatis "Makes CUDA_PROFILE=1 write a log, through gputime"']
    for name, value in ours.items():
        text = _escaped(value, _TCL, '"')
        if name in (INJECTION, NVTX):
            yield f"if {{![info exists env({name})] || $env({name}) eq {text}}} {{setenv {name} {text}}}"
        else:
            yield f"{ {LAYERS: 'prepend-path', DRIVERS: 'append-path'}.get(name, 'setenv') } {name} {text}"
    yield f"setenv {DRIVERS_COPY} [getenv {DRIVERS}]"
    folder = _escaped(str(native_file("nsight")), _TCL, '"')
    yield f'if {{[auto_execok ncu] ne ""}} {{prepend-path PATH {folder}}}'


def _for_now(shell: str, variables: Mapping[str, str]) -> Iterator[str]:
    if shell == "vscode":  # the C++ debuggers read the first key, and the others the second
        listed = [{"name": name, "value": value} for name, value in variables.items()]
        yield json.dumps({"environment": listed, "env": variables}, indent=4)
        return
    for name, value in variables.items():
        if shell == "sh":
            yield f"export {name}={shlex.quote(value)};"
        elif shell == "csh":
            yield f"setenv {name} " + shlex.quote(value).replace("!", "\\!") + ";"
        elif shell == "fish":
            yield f"set -gx {name} " + _escaped(value, "\\'", "'") + ";"
        else:
            yield f"{name}={shlex.quote(value)}"


def _past_nsight(environment: Mapping[str, str]) -> dict[str, str]:
    """See collector/cuda/nsight.sh."""
    others = [
        folder for folder in environment.get("PATH", "").split(":") if not folder.endswith(_NSIGHT_FOLDER)
    ]
    has_ncu = shutil.which("ncu", path=":".join(others))
    return {"PATH": ":".join([str(native_file("nsight")), *others])} if has_ncu else {}


def show_env(shell: str) -> None:
    environment = starting_environment()
    # These two are run later and elsewhere, so they look at the environment themselves.
    if later := {"matlab": _matlab, "module": _module}.get(shell):
        lines = later(arming_for_logs({}))
    else:
        lines = _for_now(
            shell, arming_for_logs(environment) | (_past_nsight(environment) if shell in _SHELLS else {})
        )
        for name, loss in ((INJECTION, "CUDA"), (NVTX, "NVTX ranges")):
            if is_taken(environment, name):
                complain(
                    f"{name} is left to {environment[name]}, so {loss} will not be recorded. Unset it first."
                )
    with destination(None) as out:
        out.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
