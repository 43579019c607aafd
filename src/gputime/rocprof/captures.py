"""Makes a capture of files that users have, and seals those of a run that gputime had rocprofv3 record."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb

from gputime.capture import folder, parquet
from gputime.capture.schema import COUNTERS, DEFAULT, Recording
from gputime.errors import GputimeError
from gputime.rocprof.finding import KINDS, read_all
from gputime.rocprof.sealing import extents, seal_sources
from gputime.rocprof.staging import Source, Staging
from gputime.vendors.amd import metrics

# A file with more counters has only the derived ones on the first screen.
_MOST_LISTED = 12


def _listed(staging: Staging) -> list[str]:
    recorded = [name for (name,) in staging.rows("SELECT DISTINCT name FROM counts ORDER BY name")]
    present = {name for (name,) in staging.rows("SELECT DISTINCT name FROM metered")}
    wanted = [*metrics.DEFAULT, *(recorded if len(recorded) <= _MOST_LISTED else ())]
    return [name for name in dict.fromkeys(wanted) if name in present]


def _import_run(staging: Staging, sources: list[Source], depth: str, name: str, streams: Path) -> None:
    program = next((source.program for source in sources if source.program), name)
    host = next((source.host for source in sources if source.host), "")
    recording = Recording(program, host, 0, 0, depth=depth, imported=True)
    streams.mkdir()
    seal_sources(staging, sources, recording, streams)
    recording.metrics = _listed(staging) if depth == COUNTERS else []
    folder.write_json(streams / folder.RECORDING, recording)


def import_files(paths: Sequence[Path], capture: Path) -> None:
    """Traces make one run, and counters another: kernels run alone for those."""
    with parquet.connect() as database:
        staging = Staging(database)
        read_all(staging, paths)
        filled = [staging.sources[number] for number in sorted(extents(staging))]
        if not filled:
            raise GputimeError(f"{paths[0]} holds no kernels, copies or calls. Give {KINDS}.")
        for depth in (DEFAULT, COUNTERS):
            if sources := [one for one in filled if staging.has("counts", one) == (depth == COUNTERS)]:
                _import_run(staging, sources, depth, paths[0].resolve().name, capture / depth)
    folder.write_manifest(capture)


def seal_recorded(streams: Path, recording: Recording, sealed: Sequence[Path], parent: Path) -> list[Path]:
    """Gives the run's folders: the new ones, which lie under `parent`, and those that they do not replace."""
    with parquet.connect() as database:
        staging = Staging(database)
        read_all(staging, [streams / folder.ROCPROF])
        made = {path.name: path for path in seal_sources(staging, staging.sources, recording, parent, sealed)}
    return list(({path.name: path for path in sealed} | made).values())


def seal_in_place(streams: Path, recording: Recording, sealed: Sequence[Path]) -> None:
    """rocprofv3's files go last, so if this is cut short it is done again. Unreadable ones stay."""
    failures = (OSError, duckdb.Error, GputimeError)
    with (
        contextlib.suppress(*failures),
        tempfile.TemporaryDirectory(prefix=".sealing-", dir=streams) as drafts,
    ):
        for path in seal_recorded(streams, recording, sealed, Path(drafts)):
            if path.parent != streams:
                if (old := streams / path.name).exists():
                    old.rename(Path(drafts, f".{old.name}"))
                path.rename(old)
        (streams / folder.ROCPROF).rename(Path(drafts, folder.ROCPROF))
