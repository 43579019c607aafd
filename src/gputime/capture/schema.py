"""What a capture holds. docs/capture.md explains each field; a change here needs a new version."""

from dataclasses import dataclass, field

FORMAT_VERSION = 5
# In the order of their runs. The first that a capture has gives its times and totals.
DEFAULT, HOTSPOTS, COUNTERS, INSTRUCTIONS = DEPTHS = ("default", "hotspots", "counters", "instructions")

_ORIGIN = {"range_id": "INTEGER?", "caller_id": "INTEGER?"}
# Columns and their SQL types. One marked "?" may be null. Every table also has the column `process`.
TABLES: dict[str, dict[str, str]] = {
    "launches": {
        "start_ns": "BIGINT",
        "gpu_ns": "BIGINT?",
        "cpu_ns": "BIGINT?",
        "shape": "INTEGER",
        "stream": "BIGINT",
        "call": "BIGINT",
        **_ORIGIN,
    },
    "shapes": {
        "shape": "INTEGER",
        "full_name": "VARCHAR",
        "mangled_name": "VARCHAR",
        "device": "VARCHAR",
        **{f"{part}_{axis}": "BIGINT?" for part in ("grid", "block", "threads") for axis in "xyz"},
        "registers": "INTEGER?",
        "scalar_registers": "INTEGER?",
        "static_shared_bytes": "INTEGER?",
        "dynamic_shared_bytes": "INTEGER?",
        "shared_config_bytes": "INTEGER?",
        "local_bytes": "INTEGER?",
        "occupancy": "DOUBLE?",
        "occupancy_limiter": "VARCHAR?",
        **dict.fromkeys(("context", "cache_requested", "cache_executed"), "INTEGER?"),
    },
    "copies": {
        "start_ns": "BIGINT",
        "gpu_ns": "BIGINT",
        "cpu_ns": "BIGINT?",
        "direction": "VARCHAR",
        "bytes": "BIGINT?",
        "host_memory": "VARCHAR?",
        "device": "VARCHAR",
        "stream": "BIGINT",
        "call": "BIGINT",
        "context": "INTEGER?",
        **dict.fromkeys(("asynchronous", "from_array", "to_array"), "BOOLEAN?"),
        **_ORIGIN,
    },
    "calls": {
        "start_ns": "BIGINT",
        "cpu_ns": "BIGINT",
        "name": "VARCHAR",
        "kind": "VARCHAR",
        "result": "INTEGER?",
        "thread": "BIGINT",
        "call": "BIGINT",
        **_ORIGIN,
    },
    "ranges": {
        "start_ns": "BIGINT",
        "end_ns": "BIGINT?",
        "name": "VARCHAR?",
        "domain": "VARCHAR?",
        "thread": "BIGINT",
        "range_id": "INTEGER?",
    },
    "scopes": {
        "id": "INTEGER",
        "parent": "INTEGER?",
        "kind": "VARCHAR",
        "name": "VARCHAR?",
        "domain": "VARCHAR?",
        "file": "VARCHAR?",
        "line": "INTEGER?",
    },
    "allocations": {
        "start_ns": "BIGINT",
        "end_ns": "BIGINT?",
        "bytes": "BIGINT",
        "kind": "VARCHAR",
        "device": "VARCHAR?",
    },
    "samples": {
        "time_ns": "BIGINT",
        "device": "VARCHAR",
        "utilisation": "DOUBLE?",
        "memory_bytes": "BIGINT?",
        "sm_clock_mhz": "INTEGER?",
        "memory_clock_mhz": "INTEGER?",
        "power_w": "DOUBLE?",
    },
    "counter_samples": {
        "start_ns": "BIGINT",
        "end_ns": "BIGINT",
        "device": "VARCHAR",
        "cycles": "BIGINT?",
        **dict.fromkeys(("sm_clock_mhz", "sm_activity", "sm_activity_most", "achieved_occupancy"), "FLOAT?"),
        "instructions": "BIGINT?",
        **dict.fromkeys(("ipc", "tensor_use", "dram_use"), "FLOAT?"),
        "dram_read_bytes": "BIGINT?",
        "dram_write_bytes": "BIGINT?",
    },
    "measured": {"call": "BIGINT"},
    "metrics": {"call": "BIGINT", "shape": "INTEGER", "name": "VARCHAR", "value": "DOUBLE"},
    "tallies": {
        "shape": "INTEGER?",
        "cubin": "BIGINT",
        "function": "VARCHAR?",
        "address": "BIGINT",
        "name": "VARCHAR",
        "value": "BIGINT",
    },
}


@dataclass
class CpuCycles:
    count: int
    clock_mhz: float | None
    estimated: bool
    user_only: bool

    @classmethod
    def estimate(cls, cpu_ns: int | None, mhz: float | None) -> "CpuCycles | None":
        return cls(round(cpu_ns * mhz / 1000), mhz, True, False) if mhz and cpu_ns is not None else None


@dataclass
class Recording:
    """One run of a program. Until it ends, and for good if gputime is killed, `wall_ns` is null."""

    program: str
    host: str
    start_monotonic_ns: int
    start_realtime_ns: int
    wall_ns: int | None = None
    cpu_ns: int | None = None
    exit_code: int | None = None
    signal: str | None = None
    streams: list[str] = field(default_factory=list)  # those that had begun when the program ended
    cuda_missing: str | None = None  # why CUDA could have had no GPU, where that was plain at the start
    # What kept the recording from being whole, and what is only worth knowing.
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    cpu_cycles: CpuCycles | None = None
    sampled: list[str] = field(default_factory=list)  # the GPUs whose counters were wanted
    unsampled: dict[str, str] = field(default_factory=dict)  # why a GPU's counters were not had, or let go
    depth: str = DEFAULT
    metrics: list[str] = field(default_factory=list)  # those asked for beyond the default set
    drops_cold: bool = False  # whether a kernel's first measured launch gives way to later ones
    depths: list[str] = field(default_factory=list)  # all that were asked for, if several
    sample_cycles: int | None = None  # between the samples of --hotspots
    chooses_launches: bool = True  # if not, all were sampled
    kernel: str | None = None  # the pattern that those samples were then narrowed to
    callers: bool = False
    block: bool = False  # whether it is of a `with gputime.profile()`, and not of a whole program
    ran_on: bool = False  # whether --duration ended it
    log_config: list[str] | None = None  # the options of the log, if one was written
    imported: bool = False  # from another tool's files, which may not hold the program's start and end
    # For sealing rocprofv3's files: the program's start on their clock, and the launches that count.
    start_boottime_ns: int | None = None
    counted_span: list[int] | None = None
    # Of one of a job's recorders. Those of a torchrun on several hosts have no rank.
    job: str | None = None
    job_size: int | None = None
    rank: int | None = None
    clock_error_ns: int | None = None  # the most that the host's clock was off by, if it was synchronised

    @property
    def timed(self) -> bool:
        return self.depth != INSTRUCTIONS


@dataclass
class Device:
    key: str  # what the tables' `device` column holds: the UUID where there is one
    name: str
    uuid: str | None
    kind: str
    memory_bytes: int
    limits: dict[str, int]


@dataclass
class Error:
    """Calls that failed alike. The details are the first one's."""

    call: str
    kind: str
    code: int
    name: str
    harmless: bool  # a kind of failure that libraries provoke to learn what the machine can do
    calls: int
    first_ns: int
    kernel: str | None
    block_threads: int | None
    dynamic_shared_bytes: int | None
    driver_message: str | None


@dataclass
class Context:
    id: int | None  # None in captures before format 4, whose work is told apart by device
    ordinal: int  # of its device
    device: str


@dataclass
class Process:
    """One API's work in one process."""

    key: str  # what the tables' `process` column holds
    api: str
    pid: int
    end_ns: int
    finished: bool
    dropped: int
    failures: list[str]
    untimed: dict[str, int]  # launches and copies that have no times, by name
    shares_calls: bool  # whether one call, such as a graph launch, started several operations
    memory_pool: str | None
    versions: dict[str, str]
    devices: list[Device]
    errors: list[Error]
    passes: int = 0  # how often each measured launch ran
    unmeasured: dict[str, str] = field(default_factory=dict)  # why launches were passed over, by mangled name
    implausible: list[str] = field(default_factory=list)  # metrics that lost values for being out of range
    tallied: list[str] = field(default_factory=list)  # what --instructions could count on its GPUs
    contexts: list[Context] = field(default_factory=list)
    windows: list[list[int]] | None = None  # the starts and ends of its recording, unless that was always on
    windows_cpu_ns: int | None = None
    remarks: list[str] = field(default_factory=list)
    untraced: list[str] = field(default_factory=list)  # of "allocations", "calls" and "dynamic shared"
    own_formulas: list[str] = field(default_factory=list)  # metrics that AMD does not define for its GPU
    rank: int | None = None
