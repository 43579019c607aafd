"""The process that records for the Python API, and for CUDA_PROFILE=1 with no gputime in front.

It prints the variables of the recording, or an ERROR, each ended by a zero byte and the last by two. The
program tells it when the recording has ended.
"""

import contextlib
import dataclasses
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from gputime.capture.schema import CpuCycles
from gputime.cli import options_in, prepare
from gputime.cli.options import Asked, asked_in
from gputime.cli.output import complain
from gputime.cli.run import print_report, run_and_report, starting_environment
from gputime.errors import GputimeError
from gputime.log.writer import INCOMPLETE
from gputime.record.cpu_cycles import clock_mhz
from gputime.record.questions import Questions
from gputime.record.recorder import Recorder
from gputime.record.run import Run
from gputime.record.strangers import expectation, is_running

_WATCH_S = 0.05
_PROCESS_CLOCK = 2


def _answer(variables: Mapping[str, str]) -> None:
    entries = [f"{name}={value}" for name, value in variables.items()]
    with contextlib.suppress(OSError):
        os.write(1, os.fsencode("\0".join([*entries, ""]) + "\0\0"))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _age_ns(pid: int) -> int:
    ticks = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    return max(time.clock_gettime_ns(time.CLOCK_BOOTTIME) - ticks * 10**9 // os.sysconf("SC_CLK_TCK"), 0)


def _name_of(pid: int) -> str:
    return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0])


def _serve(pid: int, recorder: Recorder, finish: Callable[[bool], None]) -> NoReturn:
    """`finish` is told whether the program ended the recording itself. The program waits for it."""
    recording, told, finished = recorder.recording, list[str](), threading.Event()
    ended = threading.Event()

    def on_ended(*times: str) -> None:
        told.extend(times)
        ended.set()
        finished.wait()

    questions = Questions(ended=on_ended)
    with recorder.destination.undone_on_error():
        if not recorder.destination.capture:
            raise GputimeError(" ".join(recording.failures))
        expected = expectation(recorder.destination.streams, pid)
        expected.touch()
        _answer({**recorder.begin(), "GPUTIME_HELPER": questions.address})
    while not ended.wait(_WATCH_S) and is_running(pid):
        pass
    end_ns = min(time.monotonic_ns(), recorder.until_ns or sys.maxsize)
    if told:
        start_ns, end_ns, recording.cpu_ns = map(int, told)
        recording.start_realtime_ns += start_ns - recording.start_monotonic_ns
        recording.start_monotonic_ns = start_ns
    elif ended.is_set():
        with contextlib.suppress(OSError):
            recording.cpu_ns = time.clock_gettime_ns(~pid << 3 | _PROCESS_CLOCK)
    recording.cpu_cycles = CpuCycles.estimate(recording.cpu_ns, clock_mhz())
    recorder.end(end_ns)
    expected.unlink(missing_ok=True)
    finish(ended.is_set())
    recorder.close()
    finished.set()
    questions.await_answer()
    os._exit(0)


def _stand_apart() -> dict[str, str]:
    """Gives the program's environment."""
    prepare()
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # the program's pipes must end when it closes them
    # This process ignores the program's Python variables, and its own children must too.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    return {name: value for name, value in starting_environment().items() if name != "PYTHONHOME"}


def _recorder_for_log(pid: int, asked: Asked, environment: Mapping[str, str]) -> Recorder:
    if len(asked.depths) > 1:
        raise GputimeError("Each depth runs the program anew, which needs gputime in front of it.")
    options = dataclasses.replace(asked.each_run()[0], starts_program=False)
    return Recorder(_name_of(pid), environment, options, complain, _age_ns(pid))


def for_the_log(pid: int) -> None:
    environment, plain = _stand_apart(), Asked()
    plain.options.log_only = True
    plain.add_log(environment)
    if not plain.options.log:
        return _answer({})
    try:
        asked, recorder = plain, None
        try:
            if words := options_in(environment):
                asked = asked_in(words)
                asked.take_log(plain.options.log)
                recorder = _recorder_for_log(pid, asked, environment)
        except GputimeError as error:
            complain(f"{error} The log is written without GPUTIME_OPTIONS.")
            asked = plain
        recorder = recorder or _recorder_for_log(pid, plain, environment)
        run = Run(None, recorder.recording, recorder.destination.capture)

        def finish(in_order: bool) -> None:
            if asked is not plain:
                print_report([run], sys.stderr, asked.quiet)
            elif (
                run.capture
                and in_order
                and not any(warning.startswith(INCOMPLETE) for warning in run.recording.warnings)
            ):
                shutil.rmtree(recorder.destination.streams.parent, ignore_errors=True)
            elif run.capture:
                complain(f"the records are kept in {run.capture.resolve()}")

        _serve(pid, recorder, finish)
    except (GputimeError, OSError) as error:
        complain(f"no log is written. {error}")
        _answer({})


def for_a_block(pid: int, failure: str, words: Sequence[str]) -> None:
    """With a failure, nothing is recorded, and the capture says why."""
    environment = _stand_apart()
    try:
        asked = asked_in(words)
        if len(asked.depths) > 1:
            raise GputimeError("profile() takes one depth, as each needs a run of its own. Use gputime.run.")
        options = dataclasses.replace(asked.each_run()[0], label="profile()", starts_program=False)
        recorder = Recorder("", environment, options, complain)
        recorder.recording.block = True
        recorder.recording.failures += [failure] * bool(failure)
        _serve(pid, recorder, lambda _: None)
    except (GputimeError, OSError) as error:
        _answer({"ERROR": str(error)})


def for_a_run(errors: str, words: Sequence[str]) -> None:
    """The command is in the arguments. Why it could not be run goes into the file `errors`."""
    prepare()
    try:
        run_and_report(sys.argv[1:], sys.stderr, asked_in(words))
    except (GputimeError, OSError) as error:
        Path(errors).write_bytes(os.fsencode(str(error)))
