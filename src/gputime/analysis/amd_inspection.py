"""What an AMD code object holds."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from gputime.analysis.inspected import Inspected
from gputime.analysis.listings import Listing
from gputime.vendors.amd.chips import limits_of
from gputime.vendors.amd.code_objects import Resources, functions_of
from gputime.vendors.amd.disassembly import Instruction, class_of, disassembled
from gputime.vendors.amd.occupancy import occupancy
from gputime.vendors.demand import Demand
from gputime.vendors.elf import Elf
from gputime.vendors.image import Image
from gputime.vendors.nvidia.code.binary import Binary
from gputime.vendors.nvidia.code.cubin import Function
from gputime.vendors.nvidia.code.lines import Frame

_GROUP_SIZES = (64, 128, 256, 512, 1024)


def _add_resources(known: Inspected, used: Resources) -> None:
    known.registers, known.scalar_registers = used.vgprs, used.sgprs
    known.shared_bytes, known.local_bytes = used.lds_bytes, used.scratch_bytes
    limits = limits_of(known.arch, used.wave_size) | {"single_unit": not used.pairs_units}
    sizes = sorted({used.most_threads, *(size for size in _GROUP_SIZES if size < used.most_threads)})
    found = {
        size: occupancy(limits, Demand(size, used.vgprs, used.lds_bytes, 0, used.sgprs)) for size in sizes
    }
    if largest := found[used.most_threads]:
        known.occupancy = {size: one.fraction for size, one in found.items() if one}
        known.waves_per_simd, known.occupancy_limiter = largest.blocks, next(iter(largest.limiters), None)


def _add_counts(known: Inspected, body: Sequence[Instruction], padding: Sequence[Instruction]) -> None:
    opcodes, padded = (Counter(one.text.partition(" ")[0] for one in part) for part in (body, padding))
    classes = Counter[str]()
    for opcode, count in opcodes.items():
        classes[class_of(opcode)] += count
    known.instructions, known.padding = len(body), len(padding)
    known.opcodes, known.classes = dict((opcodes + padded).most_common()), dict(classes.most_common())


def _listing(known: Inspected, body: Sequence[Instruction], binary: Binary) -> Listing:
    addresses = [one.address - body[0].address for one in body]
    lines: list[tuple[int, tuple[Frame, ...]]] = [
        (at, (Frame(*one.place, 0),) if one.place else ()) for at, one in zip(addresses, body, strict=True)
    ]
    function = Function(known.mangled_name, known.arch, b"", known.is_kernel, None, 0, 0, None, None)
    function.lines = lines if any(one.place for one in body) else []
    binary.functions.append(function)
    return Listing(
        function.symbol,
        function.symbol,
        binary,
        function,
        texts=[one.text for one in body],
        addresses=addresses,
    )


def inspected_in(
    image: Image, wants: Callable[[str], bool], listed: Binary | None
) -> Iterator[tuple[Inspected, Listing | None]]:
    """With `listed`, each comes with its listing, and is added to that."""
    content = image.content()
    functions = functions_of(Elf(content))
    code = disassembled(content, listed is not None) if any(wants(one.symbol) for one in functions) else None
    addresses = [one.address for one in code or ()]
    for function, next_address in zip(
        functions, [*(one.address for one in functions[1:]), 1 << 64], strict=False
    ):
        if wants(function.symbol):
            known = Inspected("", "", function.symbol, image.arch, function.resources is not None)
            if function.resources:
                _add_resources(known, function.resources)
            edges = (function.address, function.address + function.size, next_address)
            first, end, last = (bisect.bisect_left(addresses, edge) for edge in edges)
            if code is not None:
                _add_counts(known, code[first:end], code[end:last])
            yield known, _listing(known, code[first:end], listed) if code and listed and end > first else None
