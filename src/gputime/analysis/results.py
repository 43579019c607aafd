"""What a summary holds. These fields are the keys of `report --format json`; docs/report.md explains them."""

import dataclasses
import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from gputime.capture.schema import COUNTERS, INSTRUCTIONS, Error
from gputime.vendors.demand import Demand

SCHEMA = 1


@dataclass
class Shape:
    device: str
    grid: list[int] | None
    block: list[int] | None
    threads: list[int]
    registers: int | None
    shared_bytes: int | None
    local_bytes: int | None
    occupancy: float | None
    occupancy_limiter: str | None
    scalar_registers: int | None
    calls: int
    gpu_ns: int | None
    metrics: dict[str, float] = field(default_factory=dict)
    measured_launches: int = 0

    def demand(self, shared_config_bytes: int = 0) -> Demand:
        threads, registers = math.prod(self.block or ()), self.registers or 0
        return Demand(
            threads, registers, self.shared_bytes or 0, shared_config_bytes, self.scalar_registers or 0
        )


@dataclass
class Sampled:
    """From samples of the whole GPU's counters. Cycles are those of one SM, on average."""

    samples: int
    sampled_ns: int
    elapsed_cycles: int | None
    active_cycles: int | None
    sm_activity: float | None
    achieved_occupancy: float | None
    instructions: int | None
    ipc: float | None
    tensor_use: float | None
    dram_read_bytes: int | None
    dram_write_bytes: int | None
    dram_use: float | None


@dataclass
class SampledDevice(Sampled):
    # The shares of all work, and of the kernels, that the figures cover.
    coverage: float
    kernel_coverage: float
    sm_clock_mhz: float | None
    foreign_work: bool
    over_time: dict[str, list[float | None]]


@dataclass
class Verdict:
    bound: str
    message: str
    evidence: dict[str, float | None]


@dataclass
class Finding:
    kind: str
    message: str
    evidence: dict[str, Any]


@dataclass
class Kernel:
    name: str
    full_name: str
    mangled_name: str
    calls: int
    gpu_ns: int | None  # the times are None under --instructions
    cpu_ns: int | None
    min_ns: int | None
    median_ns: int | None
    p95_ns: int | None
    max_ns: int | None
    # Of the shape that took most time.
    registers: int | None
    scalar_registers: int | None
    shared_bytes: int | None
    local_bytes: int | None
    occupancy: float | None
    occupancy_limiter: str | None
    occupancy_advice: str | None
    shape_count: int
    shapes: list[Shape]
    metrics: dict[str, float] = field(default_factory=dict)
    measured_launches: int = 0
    verdict: Verdict | None = None
    unmeasured: str | None = None
    sampled: Sampled | None = None
    instructions: dict[str, int | None] | None = None
    histograms: dict[str, dict[int, int]] | None = None
    findings: list[Finding] = field(default_factory=list)
    samples: int | None = None
    stalls: dict[str, int] | None = None

    @property
    def measured_shape(self) -> Shape | None:
        """Of those with counters, the one that took most time."""
        return next((shape for shape in self.shapes if shape.metrics), None)


@dataclass
class Hotspot:
    """A source line, or without lines an instruction."""

    kernel: str
    mangled_name: str
    file: str | None
    line: int | None
    source: str | None
    address: int  # of its instruction with the most samples
    samples: int
    gpu_ns: int
    stalls: dict[str, int]


@dataclass
class Copies:
    direction: str
    calls: int
    bytes: int | None
    gpu_ns: int
    cpu_ns: int | None
    bytes_per_s: float | None
    pageable_calls: int
    pageable_bytes: int | None
    pageable_gpu_ns: int
    pinned_bytes: int | None


@dataclass
class Range:
    """The ranges of one name, with all the work that was launched inside them."""

    name: str
    domain: str | None
    calls: int
    host_ns: int
    launches: int
    gpu_ns: int | None


@dataclass
class Wait:
    call: str
    calls: int
    cpu_ns: int


@dataclass
class Activity:
    """A device's wall time in four parts, which add up: busy, start-up, idle and shutdown."""

    busy_ns: int
    busy_share: float
    startup_ns: int
    idle_ns: int
    shutdown_ns: int
    short_gaps: int
    short_gap_ns: int
    longest_gap_ns: int
    longest_gap_start_ns: int | None
    busy_over_time: list[float]


@dataclass
class Samples:
    """From the driver, for the whole device: other programs on it count too."""

    count: int
    mean_utilisation: float | None
    peak_memory_bytes: int | None
    peak_sm_clock_mhz: int | None
    peak_memory_clock_mhz: int | None
    mean_power_w: float | None
    peak_power_w: float | None


@dataclass
class Device:
    key: str
    name: str
    uuid: str | None
    host: str
    kind: str
    arch: str | None  # of an AMD GPU
    sm_count: int | None
    memory_bytes: int | None
    peak_bytes: int | None
    samples: Samples | None
    busy_ns: int | None


@dataclass
class TimedDevice(Activity, Device):
    busy_ns: int
    elapsed_cycles: int | None
    sm_clock_mhz: float | None
    counters: SampledDevice | None


@dataclass
class Process:
    host: str
    pid: int
    rank: int | None = None


@dataclass
class Rank:
    rank: int
    host: str
    devices: list[str]
    wall_ns: int | None
    ending: str | None  # unless it was a normal one
    launches: int = 0
    compute_ns: int = 0
    communication_ns: int = 0
    copy_ns: int = 0
    wait_ns: int = 0
    straggler: bool = False


@dataclass
class Memory:
    peak_pinned_bytes: int
    # Only of processes that were recorded to their end.
    never_freed_bytes: int | None
    never_freed_allocations: int | None
    pooled_bytes: int | None
    pools: list[str]
    is_growth: bool  # whether it counts only what was allocated within a profile()


@dataclass
class Overlap:
    """Wall time in four parts, by whether a device was busy and whether a thread waited in a call."""

    host_only_ns: int
    both_ns: int
    gpu_only_ns: int
    host_waiting_ns: int


@dataclass
class Totals:
    wall_ns: int
    recorded_ns: int | None  # if that was only part of it; shares are then of this
    stretch_ns: list[int] | None  # --from and --to
    cpu_ns: int | None
    gpu_busy_ns: int | None
    peak_device_bytes: int | None
    gpu_ns: int | None
    launches: int
    wait_ns: int
    cycles: int | None = None
    cpu_cycles: int | None = None
    cpu_cycles_user_only: bool = False
    cpu_clock_mhz: float | None = None
    gpu_clock_mhz: float | None = None
    gpu_elapsed_cycles: int | None = None
    gpu_active_cycles: int | None = None
    sm_activity: float | None = None
    dram_read_bytes: int | None = None
    dram_write_bytes: int | None = None
    warp_instructions: int | None = None
    thread_instructions: int | None = None


@dataclass
class Summary:
    schema: int
    program: str
    exit_code: int | None
    signal: str | None
    complete: bool
    dropped: int
    warnings: list[str]
    ran_on: bool
    imported: bool
    depth: str
    depths: list[str]
    totals: Totals
    overlap: Overlap | None
    devices: list[Device]
    processes: list[Process]
    provenance: dict[str, str]
    kernels: list[Kernel]
    copies: list[Copies]
    waits: list[Wait]
    memory: Memory
    errors: list[Error]
    metrics: list[str] = field(default_factory=list)
    passes: int = 0
    hotspots: list[Hotspot] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    ranges: list[Range] = field(default_factory=list)
    ranks: list[Rank] = field(default_factory=list)

    @property
    def timed_devices(self) -> list[TimedDevice]:
        return [device for device in self.devices if isinstance(device, TimedDevice)]

    @property
    def keeps_timing(self) -> bool:
        """Whether the times are the program's own."""
        return self.depth != INSTRUCTIONS and not (self.depth == COUNTERS and self.passes)

    def narrow_to(self, symbols: Container[str]) -> None:
        """Keeps these kernels. Totals, and findings on the timing, stay those of the whole run."""
        others = [
            one for kernel in self.kernels if kernel.mangled_name not in symbols for one in kernel.findings
        ]
        self.findings = [finding for finding in self.findings if finding not in others]
        self.kernels = [kernel for kernel in self.kernels if kernel.mangled_name in symbols]
        self.hotspots = [spot for spot in self.hotspots if spot.mangled_name in symbols]
        self.copies = []

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
