"""SASS as text, from NVIDIA's nvdisasm. A call takes 0.4 s to start, so each is given much code at once."""

import functools
import importlib.metadata
import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from gputime.errors import GputimeError

INSTRUCTION_BYTES = 16
# Before this, instructions have 8 bytes, with words of scheduling between them.
OLDEST_SM = 70
REFUSED = (
    "nvdisasm cannot read the {} code. It reads sm_75 and later; for the newest GPUs, run pip install -U "
    "nvidia-cuda-nvdisasm. Or else the code is damaged."
)
# For an instruction that NVIDIA's tools pass over in silence, as they do a few in cuBLASLt for sm_75.
UNNAMED = "?"
# About as long to disassemble as to start.
_FEWEST_A_CALL = 20_000 * INSTRUCTION_BYTES
_LINE = re.compile(r"^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;?\s*$", re.MULTILINE)
# These end in a place in the code, which nvdisasm counts from the start of all that it was given.
_TARGET = re.compile(r"^((?:@\S+ )?(?:BRA|BSSY|CALL\.REL|RET\.REL|LEPC|WARPSYNC\.COLLECTIVE)\b.* )(0x\w+)$")


def sm_of(arch: str) -> int:
    return int(re.sub(r"\D", "", arch))


def mnemonic(text: str) -> str:
    """LDG, of `@P0 LDG.E.64 R2, [R4]`."""
    return re.split(r"[ .]", text.partition(" ")[2] if text.startswith("@") else text, maxsplit=1)[0]


@functools.cache
def _program() -> str:
    try:
        files = importlib.metadata.files("nvidia-cuda-nvdisasm") or []
        return next(str(file.locate()) for file in files if file.name == "nvdisasm")
    except (importlib.metadata.PackageNotFoundError, StopIteration) as error:
        raise GputimeError("SASS cannot be read here. Run: pip install nvidia-cuda-nvdisasm") from error


def _run(arch: str, functions: Sequence[bytes]) -> Sequence[list[str] | None]:
    with tempfile.NamedTemporaryFile(prefix="gputime-") as file:
        file.writelines(functions)
        file.flush()
        command = [_program(), "-b", arch.replace("sm_", "SM"), "-ndf", file.name]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    by_offset = {int(offset, 16): " ".join(text.split()) for offset, text in _LINE.findall(result.stdout)}
    edges = [0, *itertools.accumulate(len(code) // INSTRUCTION_BYTES for code in functions)]
    if result.returncode:
        return [None] * len(functions)
    texts = [by_offset.get(number * INSTRUCTION_BYTES, UNNAMED) for number in range(edges[-1])]

    def moved(text: str, start: int) -> str:
        found = _TARGET.match(text) if start else None
        return f"{found[1]}{int(found[2], 16) - start * INSTRUCTION_BYTES:#x}" if found else text

    return [[moved(text, start) for text in texts[start:end]] for start, end in itertools.pairwise(edges)]


def disassembled(functions: Sequence[tuple[str, bytes]]) -> list[list[str] | None]:
    """For each architecture and code, the text of each instruction, or None if nvdisasm refuses."""
    cores = len(os.sched_getaffinity(0))
    share = max(sum(len(code) for _, code in functions) // cores, _FEWEST_A_CALL)
    calls: dict[tuple[str, int], list[int]] = {}
    done: dict[str, int] = {}
    for position, (arch, code) in enumerate(functions):
        if code:
            calls.setdefault((arch, done.get(arch, 0) // share), []).append(position)
            done[arch] = done.get(arch, 0) + len(code)
    with ThreadPoolExecutor(cores) as pool:
        results = pool.map(lambda key: _run(key[0], [functions[at][1] for at in calls[key]]), calls)
        texts = dict(zip(itertools.chain(*calls.values()), itertools.chain(*results), strict=True))
    return [texts.get(position, []) for position in range(len(functions))]
