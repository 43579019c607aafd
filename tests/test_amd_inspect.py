"""`inspect` on code that LLVM compiles for AMD GPUs."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest

from support import TESTS, by_name, inspected, one_line, output_of

SOURCE = TESTS / "programs/scale.hip"
KERNEL = """
kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void k{number}(global int* out) {{
    __asm volatile("" ::: "v{vgpr}", "s{sgpr}");
    volatile local char tile[{lds}];
    tile[*out] = 1;
}}
"""


@pytest.mark.parametrize("arch", ["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100"])
def test_occupancy_is_llvms(arch):
    spread = itertools.product(
        (64, 192, 256, 1024), (7, 31, 47, 64, 83, 96, 127), (20, 76, 84, 99), (4, 5000, 20_000, 65_536)
    )
    spread = [*spread, *((64, vgpr, 20, 4) for vgpr in range(4, 256, 3))]
    names = ("threads", "vgpr", "sgpr", "lds")
    kernels = (KERNEL.format(number=n, **dict(zip(names, one, strict=True))) for n, one in enumerate(spread))
    Path("k.cl").write_text("".join(kernels))
    target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib", "-O1"]
    command = ["clang-19", *target, "-Rpass-analysis=kernel-resource-usage", "k.cl", "-o", "k.hsaco"]
    remarks = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    theirs = dict(re.findall(r"Function Name: (\w+).*?Occupancy \[waves/SIMD\]: (\d+)", remarks, re.DOTALL))
    ours = inspected("k.hsaco")
    assert len(theirs) == len(spread)
    assert {one["name"]: str(one["waves_per_simd"]) for one in ours} == theirs
    assert {one["occupancy_limiter"] for one in ours} >= {"VGPRs", "LDS", None}


@pytest.mark.parametrize("options", [[], ["--offload-compress"]])
def test_a_hip_object_has_resources_opcodes_and_lines(options):
    archs = ["--offload-arch=gfx90a", "--offload-arch=gfx1100"]
    flags = ["-nogpulib", "-nogpuinc", "-O2", "-g", "-c", *archs, *options]
    subprocess.run(["clang-19", *flags, SOURCE, "-o", "scale.o"], check=True)
    kernels = by_name(inspected("scale.o"), "arch")
    assert kernels.keys() == {"gfx90a", "gfx1100"}
    for kernel in kernels.values():
        assert (kernel["name"], kernel["shared_bytes"], kernel["opcodes"]["s_barrier"]) == (
            "scale",
            16_384,
            1,
        )
    listing = one_line(output_of("inspect", "scale.o", "--kernel", "scale", "--arch", "gfx90a"))
    assert "out[i] = tile[i ^ 1];" in listing and "ds_read_b32" in listing


def test_metrics_say_whose_formula_it_is():
    assert "gputime's formula" in output_of("metrics", "ALUStalledByLDS", "--chip", "gfx942")
    assert "gputime's formula" not in output_of("metrics", "ALUStalledByLDS", "--chip", "gfx90a")
    assert "VLIW" in output_of("metrics", "ALUPacking", "--chip", "gfx90a")
