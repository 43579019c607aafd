"""Some functions of one cubin, with the source that they came from: what a capture keeps of it."""

import base64
import gzip
import json
import zlib
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from gputime.capture.folder import private_opener
from gputime.vendors.elf import Elf
from gputime.vendors.nvidia.code.cubin import Function, arch_of, functions_of
from gputime.vendors.nvidia.code.lines import PTX_TEXT, Frame

KEPT, LOADED = ".json.gz", ".cubin"
_MOST_SOURCE_BYTES = 16 << 20


@dataclass
class Binary:
    functions: list[Function]
    sources: dict[str, str] = field(default_factory=dict)  # by the name in the lines; PTX too
    remarks: dict[str, str] = field(default_factory=dict)  # why a file is not among them, or is in doubt

    def files(self) -> dict[str, int]:
        return {name: size for function in self.functions for name, size in function.files().items()}

    def add_source(self, name: str, path: Path, compiled_bytes: int, built: Path | None) -> None:
        """Newer compilers leave out a file's size. Then only the time of the `built` file shows a change."""
        try:
            if not path.is_file():
                self.remarks[name] = "was not found, so its lines have no text"
            elif path.stat().st_size > _MOST_SOURCE_BYTES:
                self.remarks[name] = "is past the limit of 16 MiB, so its lines have no text"
            elif compiled_bytes not in (0, path.stat().st_size):
                self.remarks[name] = "has changed since it was compiled, so its lines have no text"
            else:
                self.sources[name] = path.read_text("utf-8-sig", "replace")
                if not compiled_bytes and built and path.stat().st_mtime > built.stat().st_mtime:
                    self.remarks[name] = (
                        f"is newer than {built.name}, so its lines may have moved. Build again"
                    )
        except OSError as error:
            self.remarks[name] = f"could not be read ({error.strerror})"


def binary_of(content: memoryview, wanted: Container[str], arch: str | None = None) -> Binary:
    """With the PTX of the wanted functions, where the cubin has it."""
    file = Elf(content)
    binary = Binary(list(functions_of(file, arch or arch_of(file), wanted)))
    used = {frames[0][:2] for function in binary.functions for _, frames in function.ptx_lines if frames}
    for name in {name for name, _ in used if name.startswith(PTX_TEXT)}:
        lines = str(file.named(name), "utf-8", "replace").split("\0")
        binary.sources[name] = "\n".join(
            line * ((name, number) in used) for number, line in enumerate(lines, 1)
        )
    return binary


def write_binary(binary: Binary, path: Path) -> None:
    def plain(value: bytes | Binary | Function) -> object:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else vars(value)

    draft = path.with_name(f".{path.name}")
    with open(draft, "wb", opener=private_opener) as file:
        file.write(gzip.compress(json.dumps(binary, default=plain).encode(), 1))
    draft.replace(path)


def read_binary(code: Path, number: int, wanted: Container[str]) -> Binary:
    """From a recording's folder of code. Before sealing it has whole cubins, and no sources."""
    kept, loaded = code / f"{number}{KEPT}", code / f"{number}{LOADED}"
    if not kept.exists():
        return binary_of(memoryview(loaded.read_bytes()), wanted) if loaded.exists() else Binary([])
    try:
        binary = json.loads(gzip.decompress(kept.read_bytes()))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{kept.name} does not unpack") from error
    functions = []
    for fields in binary["functions"]:
        tables = {
            name: [(int(at), tuple(Frame(*frame) for frame in frames)) for at, frames in fields[name]]
            for name in ("lines", "ptx_lines")
        }
        functions.append(Function(**{**fields, **tables, "code": base64.b64decode(fields["code"])}))
    return Binary(functions, dict(binary["sources"]), dict(binary["remarks"]))
