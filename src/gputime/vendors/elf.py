"""The sections, symbols and relocations of a 64-bit ELF file, read in bulk: a cubin has thousands."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAGIC = b"\x7fELF"
_SYMTAB, _RELA, _NOBITS, _REL, _DYNSYM, _SYMTAB_SHNDX = 2, 4, 8, 9, 11, 18
_ESCAPE = 0xFFFF  # the number is elsewhere, as it does not fit


def _layout(**fields: str) -> "np.dtype[Any]":
    return np.dtype([(name, f"<{kind}") for name, kind in fields.items()])


_HEADER = _layout(
    magic="u4", bits="u1", order="u1", _a="u1", abi="u1", abi_version="u8", kind="u2", machine="u2", _b="u4",
    entry="u8", programs="u8", sections="u8", flags="u4", _c="u2", _d="u4", _e="u2", count="u2", names="u2",
)  # fmt: skip
_SECTION = _layout(
    name="u4", kind="u4", flags="u8", address="u8", offset="u8", size="u8", link="u4", info="u4", _a="u8",
    _b="u8",
)  # fmt: skip
_SYMBOL = _layout(name="u4", info="u1", other="u1", section="u2", value="u8", size="u8")
_RELOCATIONS = {
    _REL: _layout(offset="u8", kind="u4", symbol="u4"),
    _RELA: _layout(offset="u8", kind="u4", symbol="u4", addend="i8"),
}


class Damaged(ValueError):
    """A binary that is cut short or contradicts itself. The message says where."""


def part(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    if not 0 <= offset <= offset + size <= len(data):
        raise Damaged(f"{what} reaches past the end")
    return data[offset : offset + size]


def _rows(data: memoryview, layout: "np.dtype[Any]") -> NDArray[np.void]:
    return np.frombuffer(data, layout, len(data) // layout.itemsize)


class Section(NamedTuple):
    number: int
    kind: int
    offset: int
    size: int
    link: int
    info: int


class Elf:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.header = _rows(part(data, 0, _HEADER.itemsize, "its ELF header"), _HEADER)[0]
        self._all: list[Section] = []
        self.sections: dict[str, Section] = {}
        start = int(self.header["sections"])
        if not start or (self.header["bits"], self.header["order"]) != (2, 1):
            return
        first = _rows(part(data, start, _SECTION.itemsize, "its table of sections"), _SECTION)[0]
        count = int(self.header["count"] or first["size"])
        rows = _rows(part(data, start, count * _SECTION.itemsize, "its table of sections"), _SECTION)
        fields = rows[["kind", "offset", "size", "link", "info"]].tolist()
        self._all = [Section(number, *row) for number, row in enumerate(fields)]
        names = self.numbered(int(first["link"] if self.header["names"] == _ESCAPE else self.header["names"]))
        self.sections = dict(zip(self.texts(names, rows["name"]), self._all, strict=True))

    def numbered(self, number: int) -> Section:
        if number >= len(self._all):
            raise Damaged(f"it lacks section {number}")
        return self._all[number]

    def content(self, section: Section | None) -> memoryview:
        if section is None or section.kind == _NOBITS:
            return self._data[:0]
        return part(self._data, section.offset, section.size, f"section {section.number}")

    def named(self, name: str) -> memoryview:
        return self.content(self.sections.get(name))

    def texts(self, table: Section, offsets: NDArray[Any]) -> list[str]:
        texts = bytes(self.content(table))
        return [texts[at : texts.find(0, at)].decode(errors="backslashreplace") for at in offsets.tolist()]

    def _of_kind(self, kind: int) -> Section | None:
        return next((section for section in self._all if section.kind == kind), None)

    @functools.cached_property
    def symbols(self) -> NDArray[np.void]:
        return _rows(self.content(self._of_kind(_SYMTAB)), _SYMBOL)

    def all_symbols(self) -> tuple[NDArray[np.void], Section]:
        """Of a stripped file, those that it exports. Also the section of their names."""
        table = self._of_kind(_SYMTAB) or self._of_kind(_DYNSYM)
        return _rows(self.content(table), _SYMBOL), self.numbered(table.link if table else 0)

    @functools.cached_property
    def symbol_sections(self) -> NDArray[Any]:
        wide = _rows(self.content(self._of_kind(_SYMTAB_SHNDX)), np.dtype("<u4"))
        short = self.symbols["section"]
        return np.where(short == _ESCAPE, wide, short) if len(wide) == len(short) else short

    def relocations(self, target: Section) -> dict[int, tuple[int, int | None]]:
        """By offset in the target: the symbol's number, and the addend unless that is in the target."""
        found = {}
        for section in self._all:
            if section.kind in _RELOCATIONS and section.info == target.number:
                for offset, _, symbol, *addend in _rows(
                    self.content(section), _RELOCATIONS[section.kind]
                ).tolist():
                    found[offset] = (symbol, addend[0] if addend else None)
        return found
