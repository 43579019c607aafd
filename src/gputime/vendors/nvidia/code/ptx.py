"""The functions of a PTX text, and the opcodes in each."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gputime.vendors.elf import Damaged

_HEAD_BYTES = 1 << 20
_COMMENT = re.compile(r'"[^"\n]*"|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_FUNCTION = re.compile(r"\.(entry|func)\s+(?:\.attribute\s*\([^{;]*?\)\s*)?(?:\([^()]*\)\s*)?([\w$%]+)")
_BRACE = re.compile(r"[{}]")
_BODY_OR_END = re.compile(r"\.pragma[^;]*;|[{;]")
# These two directives end with their line, and all else with a semicolon.
_LOCATION = re.compile(r"\.(?:loc|file)\s[^\r\n]*")
# A statement may follow labels, braces and a guard. Directives begin with a dot.
_OPCODE = re.compile(
    r";(?:[\s{}]|[\w$%]+\s*:(?!:))*(?:@!?[\w$%]+\s+)?([a-z]\w*(?:\.[\w.:]+)?)(?![\w.:$]|\s*:)"
)


@dataclass
class PtxFunction:
    symbol: str
    is_kernel: bool
    text: str  # the body, without comments

    def opcodes(self) -> Counter[str]:
        """With their suffixes, as in ld.global.f32."""
        return Counter(_OPCODE.findall(";" + _LOCATION.sub("", self.text)))


def _plain(data: memoryview) -> str:
    """Without comments."""
    text = str(data, "utf-8-sig", "replace").partition("\0")[0]
    return _COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else "\n" * found[0].count("\n"), text)


def arch_of(data: memoryview) -> str | None:
    """None for what is not PTX."""
    found = re.match(
        r"\s*\.version\s+[\d.]+\s+\.target[^\n]*?sm_(\d{2,4}[a-z]?)\b", _plain(data[:_HEAD_BYTES])
    )
    return f"compute_{found[1]}" if found else None


def functions_of(data: memoryview) -> Iterator[PtxFunction]:
    text, at = _plain(data), 0
    while head := _FUNCTION.search(text, at):
        ends = (found for found in _BODY_OR_END.finditer(text, head.end()) if len(found[0]) == 1)
        if not (opening := next(ends, None)):
            raise Damaged(f"its PTX ends inside {head[2]}")
        at, depth = opening.end(), 1
        if opening[0] == ";":
            continue  # only declared
        for brace in _BRACE.finditer(text, at):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                yield PtxFunction(head[2], head[1] == "entry", text[at : brace.start()])
                at = brace.end()
                break
        else:
            raise Damaged(f"its PTX ends inside {head[2]}")
