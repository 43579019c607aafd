import os
import subprocess
import sys

import pytest

from gputime.native import native_file
from peers import WORKLOADS
from support import CALLS, TESTS, folder_of, nvcc

# AMD's recordings are not part of the project. See docs/development.md.
collect_ignore = [] if os.environ.get("GPUTIME_AMD_DATA") else ["test_amd_recordings.py"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("GPUTIME_OPTIONS", "COLUMNS"):
        monkeypatch.delenv(variable, raising=False)


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("CI"):
        print(f"\nNo test may be skipped in CI: {[report.nodeid for report in skipped]}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def nvidia_loader():
    return folder_of("nvidia-cuda-opencl", "libOpenCL.so.1")


@pytest.fixture(scope="session")
def fake_drivers(tmp_path_factory):
    """The environment that selects the fake driver and CUPTI, by the version of CUPTI's headers."""
    environments = {}
    for version, package in (("13.4", "nvidia-cuda-cupti"), ("12.9", "nvidia-cuda-cupti-cu12")):
        library = tmp_path_factory.mktemp("fake") / "libcuda.so.1"
        headers = [
            f"-isystem{folder_of(package, 'cupti.h')}",
            f"-isystem{folder_of('nvidia-cuda-runtime', 'cuda.h')}",
        ]
        if version == "12.9":
            # Its generated headers describe CUDA 12's calls; those of 13.4 serve for both.
            (library.parent / "generated_cuda_runtime_api_meta.h").touch()
            (library.parent / "generated_cuda_meta.h").symlink_to(
                folder_of("nvidia-cuda-cupti", "cupti.h") / "generated_cuda_meta.h"
            )
            for header in folder_of(package, "cupti.h").glob("cu*.h"):
                (library.parent / header.name).symlink_to(header)
            headers[0] = f"-isystem{library.parent}"
        flags = [
            "-std=c++17",
            "-O1",
            "-shared",
            "-fPIC",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-Wl,-soname,libcuda.so.1",
        ]
        subprocess.run(["g++", *flags, *headers, *TESTS.glob("fake/*.cpp"), "-o", library], check=True)
        (library.parent / "libnvidia-ml.so.1").symlink_to(library)
        environments[version] = {
            "LD_LIBRARY_PATH": str(library.parent),
            "GPUTIME_CUPTI": str(library),
            "FAKE_REAL_CUPTI": str(native_file("cupti12")),
        }
    return environments


@pytest.fixture
def fake_cuda(fake_drivers):
    return fake_drivers["13.4"]


@pytest.fixture
def fake_gpu(fake_cuda, tmp_path_factory):
    """The same, with counters and NVML."""
    return {**fake_cuda, "FAKE_GPU": str(tmp_path_factory.mktemp("gpu"))}


@pytest.fixture(scope="session")
def fake_rocm(tmp_path_factory):
    """The environment of a machine with an MI210 and a stand-in for rocprofv3."""
    root, node, card = tmp_path_factory.mktemp("rocm"), "class/kfd/kfd/topology/nodes", "class/drm/renderD128"
    properties = (
        "simd_count 416,simd_per_cu 4,wave_front_size 64,array_count 8,simd_arrays_per_engine 1,"
        "gfx_target_version 90010,drm_render_minor 128"
    )
    for name, content in {
        "bin/rocprofv3": f'#!/bin/sh\nexec "{sys.executable}" "{TESTS}/fake/rocprofv3.py" "$@"',
        ".info/version": "7.0.0-38",
        f"{node}/0/properties": "cpu_cores_count 64\nsimd_count 0",
        f"{node}/2/properties": properties.replace(",", "\n"),
        f"{node}/2/gpu_id": 4711,
        f"{card}/device/gpu_busy_percent": 40,
        f"{card}/device/mem_info_vram_used": 3 << 30,
        f"{card}/device/mem_info_vram_total": 64 << 30,
        f"{card}/device/hwmon/hwmon3/freq1_input": 1_700_000_000,
        f"{card}/device/hwmon/hwmon3/power1_average": 150_000_000,
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    (root / "bin/rocprofv3").chmod(0o755)
    return {"ROCM_PATH": str(root), "GPUTIME_SYSFS": str(root), "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="session")
def cubins(tmp_path_factory):
    """A folder with known.cubin and calls.cubin, which have lines, and bare.cubin, which has none."""
    folder = tmp_path_factory.mktemp("cubins")
    nvcc("-cubin", "-arch=sm_90", "-lineinfo", WORKLOADS / "known.cu", "-o", folder / "known.cubin")
    nvcc("-cubin", "-arch=sm_90", "-lineinfo", CALLS, "-o", folder / "calls.cubin")
    nvcc("-cubin", "-arch=sm_90", CALLS, "-o", folder / "bare.cubin")
    return folder
