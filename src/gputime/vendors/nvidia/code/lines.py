"""A cubin's tables of lines. They are DWARF's, with an opcode of NVIDIA's for inlined calls."""

import os.path
import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gputime.vendors.elf import Damaged, Elf

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _INLINED_CALL = 1, 2, 0x90
_MOST_FRAMES = 256
_FUNCTION = 2
PTX_TEXT = ".nv_debug_ptx_txt"


class Frame(NamedTuple):
    file: str
    line: int
    file_bytes: int  # when it was compiled, or zero


Frames = tuple[Frame, ...]


class _Reader:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def fixed(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self.data, self.at)
        self.at += struct.calcsize(layout)
        return values

    def number(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift if signed and byte & 0x40 else 0)
        raise Damaged("its table of lines has an endless number")

    def text(self) -> str:
        start, self.at = self.at, self.data.index(0, self.at) + 1
        return self.data[start : self.at - 1].decode(errors="backslashreplace")


class _Program:
    """One compilation's table: its header, and sequences of rows that each begin with an address."""

    def __init__(self, data: bytes, at: int) -> None:
        reader = _Reader(data, at)
        length, _, _, self._step, _, self._line_base, self._line_range, self._base = reader.fixed("<IHIBBbBB")
        self.end = at + 4 + length
        self._operands = reader.fixed(f"{self._base - 1}B")
        folders = ["", *iter(reader.text, "")]
        self._files = [(PTX_TEXT, 0)]  # a table of PTX lines may name no file, and use number zero
        for name in iter(reader.text, ""):
            folder, _, size = reader.number(), reader.number(), reader.number()
            self._files.append((os.path.normpath(os.path.join(folders[folder], name)), size))  # noqa: PTH118

    def rows(self, reader: _Reader, address: int) -> Iterator[tuple[int, Frames]]:
        """Those of one sequence. Inlined code names the row of its call."""
        file, line, caller = 1, 1, 0
        rows: list[Frames] = [()]
        while reader.at < self.end:
            opcode = reader.data[reader.at]
            reader.at += 1
            if opcode >= self._base:
                steps, lines = divmod(opcode - self._base, self._line_range)
                address, line = address + steps * self._step, line + self._line_base + lines
            elif opcode == 0:
                end = reader.number() + reader.at
                extended = reader.fixed("B")[0]
                if extended == _END_SEQUENCE:
                    return
                caller = reader.number() if extended == _INLINED_CALL else caller
                reader.at = end
            elif opcode == _ADVANCE_PC:
                address += reader.number() * self._step
            elif opcode == _ADVANCE_LINE:
                line += reader.number(signed=True)
            elif opcode == _SET_FILE:
                file = reader.number()
            elif opcode == _CONST_ADD_PC:
                address += (255 - self._base) // self._line_range * self._step
            elif opcode == _FIXED_ADVANCE_PC:
                address += reader.fixed("<H")[0]
            else:
                for _ in range(self._operands[opcode - 1]):
                    reader.number()
            if opcode >= self._base or opcode == _COPY:
                name, size = self._files[file]
                rows.append((Frame(name, line, size), *rows[caller][:_MOST_FRAMES]))
                yield address, rows[-1]


def line_table(file: Elf, name: str, sections: Collection[int]) -> dict[int, list[tuple[int, Frames]]]:
    """For these sections of code, the frames from each offset on."""
    if not sections or name not in file.sections:
        return {}
    data, program = bytes(file.named(name)), None
    found: dict[int, dict[int, Frames]] = defaultdict(dict)
    try:
        for at, (symbol, addend) in sorted(file.relocations(file.sections[name]).items()):
            home = int(file.symbol_sections[symbol])
            if home in sections and data[at - 1] == _SET_ADDRESS:
                while program is None or program.end <= at:
                    program = _Program(data, program.end if program else 0)
                reader = _Reader(data, at)
                (written,) = reader.fixed("<Q")
                start = int(file.symbols["value"][symbol]) + (written if addend is None else addend)
                found[home].update(program.rows(reader, start))
    except (LookupError, ValueError, struct.error, ZeroDivisionError) as error:
        raise Damaged("its table of lines cannot be read") from error
    # The compiler's own routines, as for division, lie after a kernel's last line and have none.
    functions = file.symbols["info"] & 0xF == _FUNCTION
    for home, start in zip(
        file.symbol_sections[functions].tolist(), file.symbols["value"][functions].tolist(), strict=True
    ):
        if home in found and start > max(found[home], default=start):
            found[home][start] = ()
    return {home: sorted(rows.items()) for home, rows in found.items()}
