"""The capture that the ranks of a job share. It needs no lock: a rename makes it, and a mkdir joins it."""

import itertools
import os
import shutil
import tempfile
import time
from pathlib import Path

from gputime.capture import folder
from gputime.record.ranks import Job

# How long the rank that reports waits for the others to end, and how long after its own start any may begin.
WAIT_S, FAILED_WAIT_S, _START_S = 60, 5, 5
_POLL_S = 0.2
_DONE = "done"


def _make(capture: Path, job: Job) -> None:
    """Only the first rank's rename succeeds, as the folder is then not empty."""
    draft = Path(tempfile.mkdtemp(prefix=".making-", dir=capture.parent))
    try:
        folder.write_manifest(draft, job.key)
        draft.rename(capture)
    except OSError:
        if not capture.exists():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _take_over(capture: Path, streams: Path, job: Job) -> None:
    """Readers go by the manifest's job, so what is left of an earlier one never counts."""
    shutil.rmtree(streams, ignore_errors=True)
    streams.mkdir(mode=0o700)
    folder.write_manifest(streams, job.key)
    (streams / folder.MANIFEST).replace(capture / folder.MANIFEST)
    for path in capture.iterdir() if not job.rank else ():
        if not path.name.endswith(job.key) and (path / folder.RECORDING).exists():
            shutil.rmtree(path, ignore_errors=True)


def join(wanted: Path, job: Job, force: bool) -> tuple[Path, str]:
    """Gives the capture, and the name of this rank's new folder in it.

    A requeued job must not fail on its own earlier capture, so it takes the next free number. It is a later
    job too if this rank is there already: not every launcher tells its jobs apart.
    """
    name, capture = f"{job.member}-{job.key}", wanted
    for number in itertools.count(2):
        real = capture.resolve()
        if folder.version_of(real) is None:
            _make(real, job)
        if folder.version_of(real) is None and capture == wanted:
            raise folder.not_replaceable(capture)
        if force:
            _take_over(real, real / name, job)
            break
        if folder.job_of(real) == job.key and not (real / name).exists():
            (real / name).mkdir(mode=0o700)
            break
        capture = wanted.with_name(f"{wanted.stem}.{number}{wanted.suffix}")
    return capture, name


def mark_done(streams: Path) -> None:
    (streams / _DONE).touch(0o600)


def await_others(streams: Path, job: Job, age_s: float, most_s: float) -> bool:
    """Whether this rank is the one to report: the lowest of those that share its capture."""
    capture, begun, done = streams.parent, time.monotonic(), set[str]()
    if job.rank and (capture / f"rank-0-{job.key}").exists():
        return False
    while True:
        names = {entry.name for entry in os.scandir(capture) if entry.name.endswith(job.key)}
        if min(names, key=lambda name: (len(name), name)) != streams.name:
            return False
        done |= {name for name in names - done if (capture / name / _DONE).exists()}
        waited_s = time.monotonic() - begun
        if waited_s > most_s or (done >= names and (len(names) >= job.size or age_s + waited_s > _START_S)):
            return True
        time.sleep(_POLL_S)
