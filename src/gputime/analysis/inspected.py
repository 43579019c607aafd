"""What `inspect` knows of one function."""

from dataclasses import dataclass


@dataclass
class Inspected:
    """These fields are the keys of `inspect --format json`. PTX has no resources yet."""

    name: str
    full_name: str
    mangled_name: str
    arch: str
    is_kernel: bool
    registers: int | None = None
    shared_bytes: int | None = None
    constant_bytes: int | None = None
    local_bytes: int | None = None
    occupancy: dict[int, float] | None = None  # by the threads of a block
    instructions: int | None = None  # without the padding
    padding: int | None = None
    classes: dict[str, int] | None = None
    opcodes: dict[str, int] | None = None  # with it
    # Of AMD's kernels. The last two are for the largest work-group that the kernel allows, as LLVM's are.
    scalar_registers: int | None = None
    waves_per_simd: int | None = None
    occupancy_limiter: str | None = None
