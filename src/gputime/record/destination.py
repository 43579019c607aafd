"""Makes the folder for a new capture, without losing one that is there."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gputime.capture import folder
from gputime.capture.schema import Recording
from gputime.errors import GputimeError
from gputime.record import job_folder
from gputime.record.ranks import Job


class Destination:
    """`capture` is None if no disk has room: the program then runs unrecorded."""

    def __init__(
        self,
        asked: Path | None,
        force: bool,
        recording: Recording,
        joins: bool = False,
        job: Job | None = None,
    ) -> None:
        """With `joins`, `asked` is the capture of this command's earlier runs."""
        self.capture: Path | None = None
        self._recording = recording
        self._replaced: Path | None = None
        self._joins = joins or job is not None
        self._subfolder = f"recorder-{os.getpid()}" + f"-{recording.depth}" * joins
        wanted = asked or Path(folder.default_name(recording.program, recording.job))
        try:
            if job:
                self._join(wanted, job, force)
                return
            if asked and not joins:
                self._clear(asked, force)
            self._create(wanted)
        except OSError as error:
            self._restore(wanted)
            if joins:
                raise GputimeError(f"{asked} cannot be added to: {error.strerror}.") from error
            if asked and error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise GputimeError(
                    f"{asked} cannot be created: {error.strerror}. Give -o a path in a folder that you can "
                    "write to."
                ) from error
            self._fall_back(wanted, error)

    @property
    def streams(self) -> Path:
        assert self.capture
        return self.capture.resolve() / self._subfolder

    def _clear(self, path: Path, force: bool) -> None:
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return
        if folder.version_of(path) is None:
            raise folder.not_replaceable(path)
        if not force:
            raise GputimeError(f"{path} exists. Give -o another name, or add --force to replace it.")
        real = path.resolve()
        self._replaced = real.rename(real.with_name(f".replaced-{os.getpid()}{folder.SUFFIX}"))

    def _create(self, path: Path) -> None:
        real = path.resolve()
        real.mkdir(mode=0o700, exist_ok=True)
        real.chmod(0o700)
        # Of two runs that are given one name at one moment, only the first gets this file.
        (real / folder.MANIFEST).touch(exist_ok=self._joins)
        self.capture = path
        folder.write_manifest(real)
        self.streams.mkdir(mode=0o700)
        self.save()

    def _join(self, wanted: Path, job: Job, force: bool) -> None:
        self.capture, self._subfolder = job_folder.join(wanted, job, force)
        if self.capture != wanted:
            self._recording.warnings.append(f"{wanted} holds an earlier job, so this one is {self.capture}.")
        self.save()

    def _fall_back(self, wanted: Path, error: OSError) -> None:
        cause = f"{wanted} could not be created ({error.strerror})"
        try:
            spare = Path(tempfile.mkdtemp(prefix=f"{wanted.stem[:100]}-", suffix=folder.SUFFIX))
            self._recording.warnings.append(f"{cause}, so the capture is in {spare.parent}.")
            self._create(spare)
        except OSError:
            self._restore(wanted)
            self._recording.failures.append(
                f"Nothing was recorded: {cause}, and the temporary folder is no better. Free some space, or "
                "give -o another disk."
            )

    def _restore(self, wanted: Path) -> None:
        if self.capture:
            shutil.rmtree(self.streams if self._joins else self.capture.resolve(), ignore_errors=True)
        if self._replaced:
            self._replaced.rename(wanted.resolve())
        self.capture = self._replaced = None

    @contextlib.contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Around the program's start: one that cannot start leaves no capture and replaces none."""
        try:
            yield
        except BaseException:
            self._restore(self.capture or Path())
            raise
        if self._replaced:
            shutil.rmtree(self._replaced, ignore_errors=True)

    def save(self) -> None:
        folder.write_json(self.streams / folder.RECORDING, self._recording)
