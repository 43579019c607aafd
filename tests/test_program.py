"""The program behaves as it does without gputime."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import GPUTIME, assert_refused, calls_of, gputime, record, script, summary_of, wait_until

COUNT_SIGNALS = """
import signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(40 + len(seen))
"""


def started(*command, env=None):
    """gputime in a session of its own, once the program has printed its first line."""
    process = subprocess.Popen(
        [*GPUTIME, "-o", "test.gputime", *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env={**os.environ, **(env or {})},
    )
    return process, process.stdout.readline()


def test_input_output_arguments_and_exit_status_pass_through():
    result = gputime(
        "sh", "-c", 'cat; echo "$@"; echo oops >&2; exit 7', "sh", "--force", "-o", "a b", input="in\n"
    )
    assert (result.returncode, result.stdout) == (7, "in\n--force -o a b\n")
    assert result.stderr.startswith("oops\ngputime: sh")
    assert "exit 7" in result.stderr
    assert "No GPU work" in result.stderr


def test_signal_state_descriptors_and_environment_are_inherited_unchanged():
    def state(*prefix):
        def prepare():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

        def output(*command):
            options = {
                "env": {"PATH": os.environ["PATH"]},
                "pass_fds": [extra.fileno()],
                "preexec_fn": prepare,
                "text": True,
            }
            return subprocess.check_output([*prefix, *command], **options).splitlines()

        masks = [
            int(line.split()[1], 16) & 0x7FFFFFFF
            for line in output("grep", "-E", "Sig(Blk|Ign)", "/proc/self/status")
        ]
        return masks, output("ls", "/proc/self/fd"), {line.partition("=")[0] for line in output("env")}

    with Path("extra").open("w") as extra:
        masks, descriptors, variables = state()
        ours = {
            "GPUTIME_STREAMS",
            "GPUTIME_RECORDER",
            "GPUTIME_NOTED",
            "CUDA_INJECTION64_PATH",
            "NVTX_INJECTION64_PATH",
            "OPENCL_LAYERS",
            "OCL_ICD_FILENAMES",
        }
        assert state(*GPUTIME, "--quiet") == (masks, descriptors, variables | ours)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGINT, signal.SIGPIPE])
def test_death_by_signal_is_passed_on(number):
    done = record("sh", "-c", f"kill -{number} $$")
    assert done.status == -number
    assert f"killed by {number.name}" in done.screen


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_exactly_once(number, send):
    process, _ = started(sys.executable, "-c", COUNT_SIGNALS, str(int(number)))
    send(process.pid, number)
    assert "exit 41" in process.communicate()[1]
    assert process.returncode == 41


def test_ctrl_c_in_a_terminal_reaches_the_program_exactly_once():
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(sys.executable, [*GPUTIME, sys.executable, "-c", COUNT_SIGNALS, "2"])
    assert b"ready" in os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 41
    os.close(terminal)


@pytest.mark.parametrize("victims", ["program", "both", "gputime"])
@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_a_kill_leaves_a_capture_with_the_finished_work(api, victims, fake_cuda):
    work = (
        "begin(); cuda.fakeLaunchMany(kernel('add'), 50); wait()"
        if api == "cuda"
        else "launch(50); queue.finish()"
    )
    linger = (
        "time.sleep(0.5); print(os.getpid(), flush=True)\nwhile not os.path.exists('stop'): time.sleep(0.02)"
    )
    process, pid = started(*script(f"on_{api}", f"{work}; {linger}"), env=fake_cuda)
    if victims != "program":
        process.kill()
    if victims != "gputime":
        os.kill(int(pid), signal.SIGKILL)
    else:
        Path("stop").touch()
    process.communicate()
    summary = summary_of("test.gputime")
    assert (calls_of(summary), summary["complete"]) == ({"add": 50}, False)
    assert summary["provenance"]["wall_ns"] == ("measured" if victims == "program" else "estimated")
    assert ("did not exit normally" in " ".join(summary["warnings"])) == (victims != "gputime")


def test_a_child_that_outlives_the_program_goes_on_recording(fake_cuda):
    source = """
        ready, tell = os.pipe()
        if os.fork():
            os.read(ready, 1)
            sys.exit()
        os.close(1), os.close(2)
        begin()
        time.sleep(0.2)
        os.write(tell, b"1")
        while not os.path.exists("go"):
            time.sleep(0.02)
        launch(kernel("late"))
        wait()
    """
    try:
        assert not record(*script("on_cuda", source), env=fake_cuda).summary["complete"]
    finally:
        Path("go").touch()
    wait_until(lambda: summary_of("test.gputime")["complete"])
    assert calls_of(summary_of("test.gputime")) == {"late": 1}


def test_a_closed_stderr_does_not_change_the_exit_status():
    assert subprocess.run(["sh", "-c", '"$@" 2>&-', "sh", *GPUTIME, "sh", "-c", "exit 3"]).returncode == 3


@pytest.mark.parametrize(
    ("name", "content", "mode", "status", "advice"),
    [
        ("add.cu", b"", 0o644, 126, "nvcc -O2 -arch=native add.cu -o ./add && gputime ./add"),
        ("train.py", b"", 0o644, 126, "gputime python train.py"),
        ("./data", b"", 0o644, 126, "chmod +x"),
        ("app", b"", 0o755, 127, "gputime ./app"),
        ("./windows.sh", b"#!/bin/sh\r\n", 0o755, 126, "CRLF"),
        ("./foreign", b"\x7fELF\0\0", 0o755, 126, "built for this machine"),
        ("missing", None, 0, 127, "command not found"),
    ],
)
def test_what_cannot_run_gets_advice_and_no_capture(name, content, mode, status, advice):
    if content is not None:
        Path(name).write_bytes(content)
        Path(name).chmod(mode)
    result = gputime(name)
    assert result.returncode == status
    assert advice in result.stderr
    assert not list(Path().glob("*.gputime"))


def test_source_marked_executable_is_still_source():
    Path("add.cu").write_text("touch ran")
    Path("add.cu").chmod(0o755)
    assert "nvcc" in gputime("./add.cu").stderr
    assert not Path("ran").exists()


def test_a_script_without_an_interpreter_line_runs_in_the_shell():
    Path("plain").write_text("echo $1")
    Path("plain").chmod(0o755)
    assert gputime("./plain", "hello").stdout == "hello\n"


def test_a_verb_can_be_run_as_a_program_after_two_dashes():
    assert "report: command not found" in gputime("--", "report").stderr


def test_options_come_from_the_environment_too():
    result = gputime("true", env={"GPUTIME_OPTIONS": "--quiet -o 'a b.gputime'"})
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(Path("a b.gputime/manifest.json").read_text())["format"] == "gputime"
    for options in ("--nonsense", "echo", "-o 'open"):
        assert_refused(gputime("true", env={"GPUTIME_OPTIONS": options}), "GPUTIME_OPTIONS")
