"""What a binary holds: each function's resources and opcodes, for each architecture."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from gputime.analysis.amd_inspection import inspected_in
from gputime.analysis.inspected import Inspected
from gputime.analysis.listings import Listing
from gputime.analysis.names import short_names
from gputime.vendors.elf import Elf
from gputime.vendors.image import Image
from gputime.vendors.nvidia.architectures import occupancy_by_block
from gputime.vendors.nvidia.code import cubin, ptx, sass
from gputime.vendors.nvidia.code.binary import Binary, binary_of
from gputime.vendors.nvidia.code.opcodes import OpcodeCounter, classes_of, padding_of
from gputime.vendors.symbols import demangled, matches


@dataclass
class _Found:
    known: Inspected
    keys: NDArray[Any] | None = None  # far smaller than the opcodes that they become
    listing: Listing | None = None
    ptx: str | None = None


def _rank_of(arch: str) -> tuple[bool, int, str]:
    return arch.startswith("compute"), len(arch) if arch.startswith("gfx") else sass.sm_of(arch), arch


@dataclass
class Inspection:
    pattern: re.Pattern[str] | None  # kernels that are chosen come with their listing
    wants_arch: Callable[[str], bool]
    archs: Counter[str] = field(default_factory=Counter)  # all that there are, with their images
    found: list[_Found] = field(default_factory=list)
    _counter: OpcodeCounter = field(default_factory=OpcodeCounter)

    def _wants(self, symbol: str) -> bool:
        return not self.pattern or matches(self.pattern, symbol)

    def add_image(self, image: Image) -> Binary | None:
        """Gives what it has listed, which wants its sources."""
        self.archs[image.arch] += 1
        if not self.wants_arch(image.arch) or image.arch.startswith("lto"):
            return None
        if image.arch.startswith("gfx"):
            listed = Binary([]) if self.pattern else None
            self.found += [
                _Found(known, listing=listing) for known, listing in inspected_in(image, self._wants, listed)
            ]
            return listed
        content = image.content()
        if image.arch.startswith("compute"):
            self._add_ptx(image.arch, ptx.functions_of(content))
            return None
        if not self.pattern:
            self._add_sass(Binary(list(cubin.functions_of(Elf(content), image.arch))))
            return None
        binary = binary_of(content, set(filter(self._wants, cubin.texts_of(Elf(content)))), image.arch)
        self._add_sass(binary)
        return binary

    def add_binary(self, binary: Binary) -> None:
        self.archs.update({function.arch for function in binary.functions})
        binary.functions = [
            one for one in binary.functions if self.wants_arch(one.arch) and self._wants(one.symbol)
        ]
        self._add_sass(binary)

    def _add_ptx(self, arch: str, functions: Iterable[ptx.PtxFunction]) -> None:
        for function in functions:
            if self._wants(function.symbol):
                full, opcodes = function.opcodes(), Counter[str]()
                for opcode, count in full.items():
                    opcodes[opcode.partition(".")[0]] += count
                known = Inspected(
                    "", "", function.symbol, arch, function.is_kernel, instructions=full.total(), padding=0
                )
                known.classes, known.opcodes = classes_of(full, 0), dict(opcodes.most_common())
                self.found.append(_Found(known, ptx=function.text if self.pattern else None))

    def _add_sass(self, binary: Binary) -> None:
        for one in binary.functions:
            sm = sass.sm_of(one.arch)
            known = Inspected(
                "",
                "",
                one.symbol,
                one.arch,
                one.is_kernel,
                one.registers,
                one.shared_bytes,
                one.constant_bytes,
                one.local_bytes,
            )
            found = _Found(known)
            if one.is_kernel and one.registers:
                known.occupancy = occupancy_by_block(sm, one.registers, one.shared_bytes, one.most_threads)
            if sm >= sass.OLDEST_SM:
                known.padding = padding_of(one.code)
                known.instructions = len(one.code) // sass.INSTRUCTION_BYTES - known.padding
                found.keys = self._counter.count(one.arch, one.code)
            if self.pattern:
                found.listing = Listing(one.symbol, one.symbol, binary, one)
            self.found.append(found)

    def finish(self) -> list[str]:
        """Gives the architectures whose SASS cannot be read."""
        self._counter.name_keys()
        self.found.sort(key=lambda one: _rank_of(one.known.arch))
        full_names = {symbol: demangled(symbol) for symbol in {one.known.mangled_name for one in self.found}}
        names = short_names(set(full_names.values()))
        for one in self.found:
            one.known.full_name = full_names[one.known.mangled_name]
            one.known.name = names[one.known.full_name]
        archs = dict.fromkeys(one.known.arch for one in self.found)
        return [arch for arch in archs if arch.startswith("sm") and self._counter.opcodes(arch, []) is None]

    def results(self) -> Iterator[tuple[Inspected, Listing | None, str | None]]:
        """With each, its listing or its PTX if it was chosen. They are made as they are asked for."""
        for one in self.found:
            known = one.known
            if (
                one.keys is not None
                and (opcodes := self._counter.opcodes(known.arch, one.keys.tolist())) is not None
            ):
                known = replace(known, opcodes=opcodes, classes=classes_of(opcodes, known.padding or 0))
            yield known, one.listing, one.ptx
