"""`gputime env`, and the log of CUDA_PROFILE=1."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gputime.native import native_file
from support import (
    CAPTURES,
    GPUTIME,
    armed,
    build,
    by_name,
    calls_of,
    gputime,
    log_rows,
    methods_in,
    output_of,
    record,
    run_armed,
    script,
    summary_of,
    wait_until,
)

ON = {"CUDA_PROFILE": "1"}
WORK = """
    begin()
    cuda.cuMemcpyHtoD_v2(c_uint64(0), None, c_size_t(123_200))
    launch(kernel("_Z5scalePfi", 88_064, registers=64, shared=512), grid=10, shared=100)
    wait()
"""


def program(source=WORK):
    return script("on_cuda", source)


def files():
    return [path.name for path in Path().iterdir()]


def without_times(text):
    return re.sub(r"(cputime=\[ |TIMESTAMPFACTOR )[0-9a-f.]+", r"\1T", text)


@pytest.mark.parametrize("prefix", ["CUDA", "COMPUTE"])
def test_the_log(fake_cuda, prefix):
    done = run_armed(*program(), **fake_cuda, **{f"{prefix}_PROFILE": "1"})
    assert (done.returncode, done.stderr) == (0, f"gputime: the log is {Path.cwd()}/cuda_profile_0.log\n")
    assert files() == ["cuda_profile_0.log"]
    assert without_times(Path("cuda_profile_0.log").read_text()) == (
        "# CUDA_PROFILE_LOG_VERSION 2.0\n# CUDA_DEVICE 0 Fake H100\n# CUDA_CONTEXT 1\n# TIMESTAMPFACTOR T\n"
        "method,gputime,cputime,occupancy\n"
        "method=[ memcpyHtoD ] gputime=[ 12.320 ] cputime=[ T ] \n"
        "method=[ _Z5scalePfi ] gputime=[ 88.064 ] cputime=[ T ] occupancy=[ 0.500 ] \n"
    )


@pytest.mark.parametrize(
    "config",
    [
        b"memtransfersize\nregperthread\ngridsize\n# a comment\n"
        b"threadblocksize\ngpustarttimestamp\nwarp_serialize\n",
        b"\xef\xbb\xbfMemTransferSize \r\n\tREGPERTHREAD # caf\xe9\r\n\r\ngridsize\r\n"
        b"workgroupsize\r\ngpustarttimestamp\r\nwarp_serialize",
    ],
)
def test_csv_with_a_config_file(fake_cuda, config):
    Path("config").write_bytes(config)
    variables = {
        "CUDA_PROFILE_CSV": "1\r",
        "COMPUTE_PROFILE_CONFIG": "config",
        "CUDA_PROFILE_LOG": "log %p-%d.csv",
    }
    done = run_armed(*program(WORK + "    print(os.getpid())"), **fake_cuda, **ON, **variables)
    lines = Path(f"log {done.stdout.strip()}-0.csv").read_text().splitlines()
    assert lines[3] == "# CUDA_PROFILE_CSV 1"
    assert lines[5:7] == [
        "gpustarttimestamp,method,gputime,cputime,gridsizeX,gridsizeY,threadblocksizeX,threadblocksizeY,"
        "threadblocksizeZ,regperthread,occupancy,memtransfersize",
        "NV_Warning: Ignoring the invalid profiler config option: warp_serialize",
    ]
    assert re.fullmatch(r"[0-9a-f]{16},memcpyHtoD,12.320,[\d.]+,,,,,,,,123200", lines[7])
    assert re.fullmatch(r"[0-9a-f]{16},_Z5scalePfi,88.064,[\d.]+,10,1,256,1,1,64,0.500", lines[8])
    assert "warp_serialize" in done.stderr


def test_counters_and_enableonstart(fake_gpu):
    Path("config").write_text("active_cycles\nenableonstart 0\ncountermodeaggregate\n")
    source = "begin(); launch(kernel('before')); cuda.cuProfilerStart()\n"
    source += "for _ in range(6): launch(kernel('k', 10_000))"
    done = run_armed(*program(source), **fake_gpu, **ON, CUDA_PROFILE_CONFIG="config")
    assert done.stderr.count("\n") == 1
    assert [(row["method"], int(row["active_cycles"]) > 0) for row in log_rows()] == [("k", True)] * 6


def test_a_file_for_each_context(fake_cuda):
    run_armed(*program("begin(0); begin(1); launch(kernel('k')); wait()"), **fake_cuda, **ON)
    assert (methods_in("cuda_profile_0.log"), methods_in("cuda_profile_1.log")) == ([], ["k"])
    assert "# CUDA_DEVICE 1 Fake H100\n# CUDA_CONTEXT 2\n" in Path("cuda_profile_1.log").read_text()


def test_opencl():
    Path("config").write_text("gridsize3d\nthreadblocksize\nstasmemperblock\nregperthread\n")
    source = "cl.enqueue_copy(queue, values, host, is_blocking=False); launch()"
    source += "; cl.enqueue_copy(queue, host, values)"
    run_armed(*script("on_opencl", source), **ON, CUDA_PROFILE_CONFIG="config")
    lines = Path("opencl_profile_0.log").read_text().splitlines()
    assert (lines[0], lines[2]) == ("# OPENCL_PROFILE_LOG_VERSION 2.0", "# OPENCL_CONTEXT 1")
    assert lines[4].endswith(
        "ndrangesizeZ,workgroupsizeX,workgroupsizeY,workgroupsizeZ,stapmemperworkgroup,regperworkitem,occupancy"
    )
    assert methods_in("opencl_profile_0.log") == ["memcpyHtoDasync", "add", "memcpyDtoH"]
    assert log_rows("opencl_profile_0.log")[1]["ndrangesize"] == "16, 1, 1"


def test_the_log_grows_and_is_what_report_gives(fake_cuda):
    source = """
        import glob
        begin()
        for number in range(4):
            cuda.fakeLaunchMany(kernel("many", 10), 5000)
            cuda.fakeLaunchGraph((c_void_p * 3)(*[kernel("node", 60_000_000)] * 3), 3)
            wait()
            while sum(len(open(log).readlines()) for log in glob.glob("*.log")) < 5003 * number:
                time.sleep(0.05)
    """
    done = run_armed(*program(source), **fake_cuda, **ON, GPUTIME_OPTIONS="-o kept.gputime --callers")
    summary = summary_of("kept.gputime")
    assert (calls_of(summary), summary["complete"]) == ({"many": 20_000, "node": 12}, True)
    assert summary["totals"]["cpu_ns"] > 0 and "Saved kept.gputime" in done.stderr
    assert output_of("report", "--format", "legacy") == Path("cuda_profile_0.log").read_text()


@pytest.mark.parametrize("loader", ["system", "nvidia"])
def test_a_host_that_sets_the_variable_and_unloads_its_plugin(nvidia_loader, loader):
    plugin = build("opencl_plugin.cpp", "-shared", "-fPIC", "-lOpenCL")
    done = run_armed(
        build("plugin_host.cpp", "-ldl"), plugin, LD_LIBRARY_PATH=str(nvidia_loader) * (loader == "nvidia")
    )
    assert done.returncode == 0
    assert [method for log in Path().glob("opencl_profile_*.log") for method in methods_in(log)] == [
        "plugged"
    ] * 6


def test_a_mex_file_in_octave_is_logged_while_octave_runs():
    Path(build("opencl_plugin.cpp", "-shared", "-fPIC", "-lOpenCL")).rename("plugged.mex")
    Path("arm.m").write_text(output_of("env", "--shell", "matlab"))
    steps = "arm; arm; setenv('CUDA_PROFILE', '1'); plugged(); clear plugged; fgetl(stdin); plugged();"
    command = ["octave-cli", "--no-history", "--eval", steps]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as octave:
        assert octave.stderr.readline() == f"gputime: the log is {Path.cwd()}/opencl_profile_0.log\n"
        wait_until(lambda: Path("opencl_profile_0.log").read_text().count("plugged") == 3)
        assert octave.poll() is None
        octave.communicate("\n")
    assert sum(log.read_text().count("plugged") for log in Path().glob("opencl_profile_*.log")) == 6


def test_processes_with_one_log_name_keep_each_others_data(fake_cuda):
    source = "begin(); launch(kernel('k' + sys.argv[1])); wait(); sys.stdin.read()"
    Path("cuda_profile_0.log").write_text("an earlier run")
    options = {
        "env": armed(**fake_cuda, **ON),
        "stdin": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    processes = [subprocess.Popen([*program(source), str(number)], **options) for number in range(3)]
    logs = [process.stderr.readline().split()[-1] for process in processes]
    for process in processes:
        process.communicate()
    assert [methods_in(log) for log in logs] == [["k0"], ["k1"], ["k2"]]
    assert f"{Path.cwd()}/cuda_profile_0.log" in logs
    assert Path("cuda_profile_0.log.1").read_text() == "an earlier run"


def test_forked_workers_and_the_programs_own_children(fake_cuda):
    source = """
        if os.fork() == 0:
            begin(), launch(kernel("child")), wait()
            os._exit(0)
        os.wait()
        begin(), launch(kernel("parent")), wait()
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
    """
    assert run_armed(*program(source), **fake_cuda, **ON).stdout == "no child\n"
    assert (methods_in("cuda_profile_0.log.1"), methods_in()) == (["child"], ["parent"])


@pytest.mark.parametrize("helper_too", [False, True])
def test_after_a_crash(fake_cuda, helper_too):
    source = WORK + "    time.sleep(0.4); print(flush=True); sys.stdin.read()"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        program(source), env=armed(**fake_cuda, **ON, CUDA_PROFILE_CSV="1"), **options
    ) as process:
        process.stdout.readline()
        if helper_too:
            os.kill(int(next(Path().glob("*.gputime/recorder-*")).name.partition("-")[2]), signal.SIGKILL)
        process.kill()
        said = process.communicate()[1].decode()
    output_of("report", "--format", "legacy", "-o", "saved.csv")
    assert methods_in("saved.csv") == ["memcpyHtoD", "_Z5scalePfi"]
    assert helper_too or (
        Path("saved.csv").read_text() == Path("cuda_profile_0.log").read_text()
        and "did not exit normally" in said
    )


@pytest.mark.parametrize(
    ("variables", "words", "has_log"),
    [
        ({"CUDA_PROFILE": "yes"}, "Set it to 1 or 0", False),
        ({"CUDA_PROFILE_CSV": "true"}, "the log is not CSV", True),
        ({"CUDA_PROFILE_CONFIG": "absent"}, "No such file", True),
        ({"CUDA_PROFILE_CONFIG": "wide"}, "UTF-8", True),
        ({"CUDA_PROFILE_LOG": "no/folder/x.log"}, "x.log cannot be written", True),
        ({"GPUTIME_OPTIONS": "--nonsense"}, "--nonsense", True),
        ({"GPUTIME_OPTIONS": "--skip x"}, "--skip", True),
        ({"GPUTIME_OPTIONS": "--counters --hotspots"}, "needs gputime in front", True),
        ({"GPUTIME_PYTHON": "/absent/python"}, "/absent/python: No such file", False),
        ({"GPUTIME_PYTHON": "/bin/true"}, "gave no answer", False),
        ({"FAKE_DRIVER": "11040"}, "install driver 525", False),
    ],
)
def test_what_is_wrong_is_said_aloud(fake_cuda, variables, words, has_log):
    Path("wide").write_text("gridsize", "utf-16")
    done = run_armed(
        "env", *map("=".join, variables.items()), *program(), **fake_cuda, **ON, TMPDIR=str(Path.cwd())
    )
    assert done.returncode == 0 and words in done.stderr
    logs = re.findall(r"the log is (/\S+\.log)", done.stderr)
    assert [methods_in(log) for log in logs] == [["memcpyHtoD", "_Z5scalePfi"]] * has_log


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_a_log_on_the_programs_own_output(fake_cuda, name):
    done = run_armed(*program(), **fake_cuda, **ON, CUDA_PROFILE_LOG=f"/dev/{name}")
    assert "method=[ _Z5scalePfi ]" in getattr(done, name) and files() == []


def test_with_gputime_in_front(fake_cuda):
    done = record(*program(), env={**fake_cuda, **ON})
    assert methods_in() == ["memcpyHtoD", "_Z5scalePfi"] and calls_of(done.summary) == {"scale": 1}
    late = record(*program("\n    os.environ['CUDA_PROFILE'] = '1'" + WORK), env=fake_cuda)
    assert "no log is written" in late.screen


def test_a_capture_from_the_gpu_as_a_log():
    output_of(
        "report", CAPTURES / "known.gputime", "--format", "legacy", "-o", "log", env={"CUDA_PROFILE_CSV": "1"}
    )
    rows = by_name(log_rows("log"), "method")
    assert (rows["_Z14shared_limitedPfi"]["occupancy"], len(rows)) == ("0.125", 8)


def test_armed_but_off_does_nothing(fake_cuda):
    source = (
        WORK
        + "    print(len(os.listdir('/proc/self/task')), cuda.cuptiSubscribe(byref(c_void_p()), None, None))"
    )
    done = run_armed(*program(source), **fake_cuda, CUDA_PROFILE="0")
    assert (done.stdout, done.stderr, files()) == ("1 0\n", "", [])


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("loader", ["system", "nvidia"])
def test_opencl_keeps_its_drivers_also_for_children(nvidia_loader, tmp_path, loader, installed):
    variables = {
        "LD_LIBRARY_PATH": str(nvidia_loader),
        "OCL_ICD_VENDORS": str(tmp_path),
        "OCL_ICD_FILENAMES": "libpocl.so.2",
    }
    environment = armed(**(variables if loader == "nvidia" else {}))
    if not installed:
        environment = {name: value.replace("libgputime", "gone") for name, value in environment.items()}
    Path("twice.c").write_text(
        "#include <stdlib.h>\nint run();"
        'int main(int n, char** _) { return run() || (n < 2 && system("./a.out 1")); }'
    )
    subprocess.run(["cc", "twice.c", build("opencl_plugin.cpp", "-c"), "-lOpenCL"], check=True)
    done = subprocess.run(["./a.out"], env=environment, capture_output=True)
    assert (done.returncode, done.stderr, list(Path().glob("*.log"))) == (0, b"", [])


SHELLS = {
    "sh": ["sh", "-c", 'eval "$(cat arm)"; eval "$(cat arm)"; env -0'],
    "csh": ["tcsh", "-f", "-c", 'eval "`cat arm`"; env -0'],
    "fish": ["fish", "--no-config", "-c", "cat arm | source; env -0"],
    "dotenv": ["sh", "-c", "set -a; . ./arm; env -0"],
    "matlab": ["octave-cli", "--no-history", "--eval", "source arm; source arm; system('env -0');"],
    "module": ["bash", "-c", ". /usr/share/modules/init/bash; module load ./arm; env -0"],
}


@pytest.mark.parametrize("shell", [*SHELLS, "vscode"])
def test_each_shell_is_armed_and_other_tools_keep_their_place(shell):
    odd = "/opt/it's a $layer!.so"
    others = {
        "OPENCL_LAYERS": odd,
        "OCL_ICD_FILENAMES": "libvendor.so",
        "NVTX_INJECTION64_PATH": "/opt/tool.so",
    }
    output_of_env = output_of("env", "--shell", shell, env=others)
    Path("arm").write_text(output_of_env)
    if shell == "vscode":
        printed = json.loads(output_of_env)
        assert {entry["name"]: entry["value"] for entry in printed["environment"]} == printed["env"]
        found = {**others, **printed["env"]}
    else:
        listed = subprocess.check_output(SHELLS[shell], env={**os.environ, **others}, text=True)
        found = dict(entry.split("=", 1) for entry in listed.split("\0") if "=" in entry)
    collector, drivers = (
        str(native_file("libgputime.so")),
        f"libvendor.so:{native_file('libgputime_shim.so')}",
    )
    assert [found[name] for name in others] == [f"{collector}:{odd}", drivers, "/opt/tool.so"]
    assert (found["CUDA_INJECTION64_PATH"], found["GPUTIME_PYTHON"], found["GPUTIME_ICD_FILENAMES"]) == (
        collector,
        sys.executable,
        drivers,
    )


def test_env_with_a_command_is_the_program():
    assert output_of("env", "NAME=value", "printenv", "NAME") == "value\n"


@pytest.mark.parametrize("switch", ["0", "1"])
def test_another_layer_sees_the_programs_calls(switch):
    layer = Path(build("counting_layer.cpp", "-shared", "-fPIC")).resolve()
    Path("main.c").write_text("int run(); int main() { return run(); }")
    subprocess.run(["cc", "main.c", build("opencl_plugin.cpp", "-c"), "-lOpenCL"], check=True)
    assert run_armed("./a.out", OPENCL_LAYERS=str(layer), CUDA_PROFILE=switch).stdout == "clFinish\n"
    assert [methods_in(log) for log in Path().glob("*.log")] == [["plugged"] * 3] * int(switch)


def test_ncu_runs_without_the_variable_that_it_refuses():
    assert "nsight" not in armed(PATH="/usr/bin:/bin")["PATH"]
    Path("ncu").write_text('#!/bin/sh\necho "${CUDA_INJECTION64_PATH-unset}" "$@"')
    Path("ncu").chmod(0o755)
    assert run_armed("ncu", "a  b", PATH=f"{Path.cwd()}:{os.environ['PATH']}").stdout == "unset a  b\n"


def test_doctor_says_whether_it_is_armed():
    def check(**options):
        printed = subprocess.check_output([*GPUTIME, "doctor", "--format", "json"], **options)
        return by_name(json.loads(printed)["checks"])["CUDA_PROFILE"]

    assert not check(env=os.environ)["ok"] and check(env=armed())["ok"]
    assert "another tool" in check(env=armed(CUDA_INJECTION64_PATH="/opt/tool.so"))["detail"]
    assert "/opt/tool.so" in gputime("env", env={"CUDA_INJECTION64_PATH": "/opt/tool.so"}).stderr
