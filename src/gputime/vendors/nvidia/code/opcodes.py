"""Counts SASS opcodes without disassembling it all, and sorts opcodes into classes."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputime.vendors.nvidia.code import sass

_NOP, _TENSOR_MEMORY_MMA = 0x918, 0x1EA

# The first that matches is the class. An opcode of the uniform datapath has a U before that of its twin.
_SASS_CLASSES = {
    "tensor": r"\w*MMA|WARPGROUP\w*|LDTM|STTM|TC\w+",
    "atomic": r"ATOM[GS]?|RED(G|AS)?|(TMA|BLK)RED|SU(ATOM|RED)",
    "barrier": r"\w*BAR(_\w+)?|FENCE|SYNCS|ARRIVES|WARPSYNC|ENDCOLLECTIVE|ACQ\w+|CCTL\w*|TMA(CMDFLUSH|CCTL)",
    "load": r"LD\w*|TMALDG|(TMA|BLK)PF|BLKCP|SULD",
    "store": r"ST\w*|TMASTG|SUST",
    "texture": r"TEX|TLD4?|TXD|TXQ|TMML",
    "branch": r"BRA|BRXU?|JMP|JMXU?|CALL|RET|EXIT|BSSY|BSYNC|BREAK|BMOV|KILL|BPT|YIELD|NANOSLEEP|PREEXIT",
    "conversion": r"[FI]2[FI]P?|FRND",
    "special": r"MUFU",
    "warp": r"SHFL|VOTEU?|MATCH|C?REDUX|ELECT",
    "move": r"MOV\w*|SEL|PRMT|SGXT|C?S2U?R|[RPB]2U?[RPB]|LEPC",
    "integer": r"I\w+|VI\w+|VABSDIFF4?|LEA|P?LOP\w*|PSETP|SH[FLR]|BMSK|BREV|FLO|POPC",
    "FP16": r"H\w+2(_32I)?|VHMNMX",
    "FP32": r"F\w+",
    "FP64": r"D(ADD|FMA|MUL|SETP|MNMX)",
}
_PTX_CLASSES = {
    "tensor": r"(w?g?mma|tcgen05)\b.*",
    "atomic": r"(atom|red|sured|cp\.reduce)\b.*",
    "barrier": r"(bar|barrier|mbarrier|membar|fence|griddepcontrol|cp\..*(commit|wait)_\w+)\b.*",
    "load": r"(ld|ldu|ldmatrix|cp|suld|prefetchu?)\b.*",
    "store": r"(st|stmatrix|sust)\b.*",
    "texture": r"(tex|tld4|txq)\b.*",
    "branch": r"(bra|brx|call|ret|exit|trap|brkpt|nanosleep)\b.*",
    "conversion": r"cvt\b.*",
    "special": r"(sin|cos|ex2|lg2|tanh|rcp|r?sqrt)\b.*",
    "warp": r"(shfl|vote|match|redux|elect|activemask)\b.*",
    "move": r"(mov|cvta|selp|prmt)\b.*",
    "FP16": r".*\.b?f16(x2)?",
    "FP32": r".*\.f32(x2)?",
    "FP64": r".*\.f64",
    "integer": r".*\.([usb]\d+(x2)?|pred)",
}


@functools.cache
def class_of(opcode: str) -> str:
    """A PTX opcode is in lower case, and has its suffixes."""
    classes, prefix = (_PTX_CLASSES, "") if opcode[:1].islower() else (_SASS_CLASSES, "U?")
    return next(
        (name for name, pattern in classes.items() if re.fullmatch(f"{prefix}({pattern})", opcode)), "other"
    )


def classes_of(opcodes: Mapping[str, int], padding: int) -> dict[str, int]:
    classes: Counter[str] = Counter()
    for opcode, count in opcodes.items():
        classes[class_of(opcode)] += count - padding * (opcode == "NOP")
    return dict((+classes).most_common())


def _words(code: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(code, "<u8", len(code) // sass.INSTRUCTION_BYTES * 2).reshape(-1, 2)


def padding_of(code: bytes) -> int:
    """The NOPs that round a function's size up."""
    others = np.flatnonzero(_words(code)[:, 0] & 0xFFF != _NOP)
    return len(code) // sass.INSTRUCTION_BYTES - (int(others[-1]) + 1 if len(others) else 0)


def _keys(words: NDArray[np.uint64]) -> NDArray[Any]:
    """The bits that decide the mnemonic: 0 to 11 and 91, and in Blackwell's UTC*MMA 62, 63 and 72 to 75."""
    low, high = words[:, 0], words[:, 1]
    keys = (low & 0xFFF | high >> 15 & 0x1000).astype(np.uint32)
    family = np.flatnonzero(keys & 0x1FF == _TENSOR_MEMORY_MMA)
    keys[family] |= ((low[family] >> 62 | high[family] >> 6 & 0x3C) << 13).astype(np.uint32)
    return keys


class OpcodeCounter:
    """Counts instructions by key, and in the end has nvdisasm name one example of each key."""

    def __init__(self) -> None:
        self._examples: dict[str, dict[int, bytes]] = defaultdict(dict)
        self._names: dict[str, dict[int, str]] = {}

    def count(self, arch: str, code: bytes) -> NDArray[np.uint32]:
        """Rows of a key and its count."""
        examples, keys = self._examples[arch], _keys(_words(code))
        distinct, counts = np.unique(keys, return_counts=True)
        for key in distinct.tolist():
            if key not in examples:
                examples[key] = _words(code)[(keys == key).argmax()].tobytes()
        return np.column_stack((distinct, counts)).astype(np.uint32)

    def name_keys(self) -> None:
        texts = sass.disassembled(
            [(arch, b"".join(found.values())) for arch, found in self._examples.items()]
        )
        for (arch, examples), named in zip(self._examples.items(), texts, strict=True):
            if named is not None:
                self._names[arch] = dict(zip(examples, map(sass.mnemonic, named), strict=True))

    def opcodes(self, arch: str, counted: Sequence[Sequence[int]]) -> dict[str, int] | None:
        """The commonest first. None if nvdisasm cannot read the architecture's code."""
        if arch not in self._names:
            return None
        names, opcodes = self._names[arch], Counter[str]()
        for key, count in counted:
            opcodes[names[key]] += count
        del opcodes[sass.UNNAMED]
        return dict(opcodes.most_common())
