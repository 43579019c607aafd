"""`gputime inspect`."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from gputime import units
from gputime.analysis.inspection import Inspection
from gputime.analysis.listings import add_texts
from gputime.analysis.results import SCHEMA
from gputime.cli.output import complain, destination, width_of
from gputime.errors import GputimeError, compiled
from gputime.vendors.amd import disassembly
from gputime.vendors.binaries import images_of
from gputime.vendors.elf import MAGIC, Damaged
from gputime.vendors.nvidia.code import sass
from gputime.vendors.nvidia.code.binary import read_binary
from gputime.views.inspection import inspection_lines

_KINDS = "an executable, a library, an object, a fatbin, a cubin, PTX, an AMD code object or a capture"


def _arch_filter(typed: str | None) -> Callable[[str], bool]:
    """sm_90 takes sm_90a too, and 90 or 9.0 takes both SASS and PTX."""
    if amd := re.match(r"gfx[\w-]+", (typed or "").strip().lower()):
        return lambda arch: arch == amd[0]
    found = re.fullmatch(r"(?:(sm|compute)[_-]?)?(\d{1,2})\.?(\d)([af]?)", (typed or "").strip().lower())
    if typed is not None and not found:
        raise GputimeError(f"--arch is '{typed}'. Give it one such as sm_90, gfx90a, or compute_90 for PTX.")
    pattern = rf"{found[1] or '[a-z]+'}_{found[2]}{found[3]}{found[4] or '[af]?'}" if found else ".*"
    return lambda arch: bool(re.fullmatch(pattern, arch))


def _read_file(inspection: Inspection, path: Path) -> None:
    if not path.is_file():
        cause = "is not a plain file" if path.exists() else "does not exist"
        raise GputimeError(f"{path} {cause}. Give {_KINDS}.")
    try:
        for image in images_of(path):
            if binary := inspection.add_image(image):
                for name, size in binary.files().items():
                    binary.add_source(name, Path(name), size, path)
    except Damaged as error:
        raise GputimeError(f"{path} is damaged: {error}. Copy it again, or build it anew.") from error
    if not inspection.archs:
        with path.open("rb") as file:
            is_binary = file.read(4) in (MAGIC, b"!<ar")
        raise GputimeError(
            f"{path} has no GPU code. If its kernels are in a library, inspect that; if they are compiled "
            "as it runs, record it with --instructions and inspect the capture."
            if is_binary
            else f"{path} has no GPU code: it is not {_KINDS}. Compile source first, with nvcc -cubin."
        )


def _read_capture(inspection: Inspection, path: Path) -> None:
    from gputime.loading import opened

    with opened(path) as store:
        seen: set[tuple[int, str]] = set()
        for run in store.runs.values():
            for cubin, symbols in run.tallied_functions().items():
                binary = read_binary(run.code_of(cubin), cubin, symbols)
                binary.functions = [one for one in binary.functions if (cubin, one.symbol) not in seen]
                seen |= {(cubin, one.symbol) for one in binary.functions}
                inspection.add_binary(binary)
    if not inspection.archs:
        raise GputimeError(f"{path} has no GPU code. A capture keeps it under --instructions and --hotspots.")


def _require_results(inspection: Inspection, path: Path, pattern: str | None, arch: str | None) -> None:
    if inspection.found:
        return
    if not any(map(inspection.wants_arch, inspection.archs)):
        raise GputimeError(f"{path} has no code for {arch}. It has {', '.join(sorted(inspection.archs))}.")
    if all(name.startswith("lto") for name in inspection.archs):
        raise GputimeError(f"{path} has only code for link-time optimisation. Inspect the linked program.")
    if pattern is not None:
        raise GputimeError(f"No kernel matches '{pattern}'. To list them, leave --kernel out.")
    raise GputimeError(
        f"{path} has no GPU code: its cubins and PTX hold no function. Inspect the library that has them."
    )


def _write_json(inspection: Inspection, out: TextIO) -> None:
    """A kernel at a time: a library can have fifty thousand."""
    out.write(f'{{"schema": {SCHEMA}, "kernels": [')
    for number, (one, listing, ptx) in enumerate(inspection.results()):
        fields = vars(one) | ({"ptx": ptx} if ptx else {})
        if listing and listing.texts:
            from gputime.analysis.instruction_rows import described

            columns = described(listing)
            fields["listing"] = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        out.write(f"{',' * (number > 0)}\n{json.dumps(fields)}")
    out.write("\n]}\n")


def _write_csv(inspection: Inspection, out: TextIO) -> None:
    from gputime.analysis.inspection_rows import inspection_rows
    from gputime.capture.parquet import connect
    from gputime.views.rows import write_rows

    with connect() as database:
        write_rows(database, inspection_rows(database, inspection), "csv", out)


def show_inspection(path: Path, pattern: str | None, arch: str | None, form: str) -> None:
    inspection = Inspection(None if pattern is None else compiled("--kernel", pattern), _arch_filter(arch))
    (_read_capture if path.is_dir() else _read_file)(inspection, path)
    _require_results(inspection, path, pattern, arch)
    unread = inspection.finish()
    if unread:
        complain(sass.REFUSED.format(units.some(unread, len(unread))))
    amd = [one.known for one in inspection.found if one.known.arch.startswith("gfx")]
    if refused := sorted({known.arch for known in amd if known.opcodes is None}):
        complain(disassembly.REFUSED.format(", ".join(refused)))
    if form != "csv":
        listings = [one.listing for one in inspection.found if one.listing and one.known.arch not in unread]
        add_texts([listing for listing in listings if not listing.texts])
    with destination(None) as out:
        if form == "text":
            out.writelines(f"{line}\n" for line in inspection_lines(inspection, width_of(out)))
        else:
            (_write_json if form == "json" else _write_csv)(inspection, out)
