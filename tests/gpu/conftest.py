import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gputime.native import native_file
from peers import WORKLOADS
from support import CALLS, TESTS, record

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")

    def nvcc(name, *arguments):
        subprocess.run(["nvcc", "-O2", "-std=c++17", "-o", folder / name, *arguments], check=True)

    capability = subprocess.check_output(
        ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"], text=True
    )
    other = "90" if capability.startswith("8.") else "80"
    nvcc(
        "other.o", "-c", f"-gencode=arch=compute_{other},code=sm_{other}", PROGRAMS / "other_architecture.cu"
    )
    builds = {
        path.stem: [path]
        for path in [*PROGRAMS.glob("*.cu"), *WORKLOADS.glob("*.cu")]
        if path.stem != "other_architecture"
    }
    builds["failed_launches"].append(folder / "other.o")
    for name in ("allocations", "contexts", "reloads"):
        builds[name].append("-lcuda")
    cupti = native_file("cupti13/libcupti.so.13")
    shutil.copy(cupti, folder)
    builds["linked_to_cupti"] += [f"-L{folder}", f"-l:{cupti.name}", "-Xlinker", f"-rpath={folder}"]
    builds["calls"] = [CALLS, "-lineinfo"]
    builds["calls_apart"] = [CALLS, "-lineinfo", "-rdc=true"]
    builds["known"].append("-lineinfo")
    builds["known_debug"] = [WORKLOADS / "known.cu", "-g"]
    builds["plugin.so"] = [*builds["sets_variable"], "-shared", "-Xcompiler=-fPIC"]
    builds["plugin_host"] = [TESTS / "programs/plugin_host.cpp", "-cudart=none", "-ldl"]
    builds["known_shared"] = [*builds["known"], "-cudart=shared"]
    builds["resources_per_thread"] = [*builds["resources"], "--default-stream=per-thread"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: nvcc(name, "-arch=native", *builds[name]), builds))
    return folder


@pytest.fixture
def program(built):
    """Links a built program into the test's folder, so that its capture has a plain name."""

    def link(name):
        if not Path(name).exists():
            Path(name).symlink_to(built / name)
        return f"./{name}"

    return link


@pytest.fixture(params=[13, 12])
def run(request, program):
    """Records a built program, once with each CUPTI."""
    cupti = {"GPUTIME_CUPTI": str(native_file("cupti12/libcupti.so.12"))} if request.param == 12 else {}
    return lambda name, *arguments, options=(), env=None: record(
        *options, program(name), *arguments, name=name, env={**cupti, **(env or {})}
    )
