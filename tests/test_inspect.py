"""`gputime inspect`, held against NVIDIA's own tools on code that the tests compile."""

import csv
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gputime.cli.inspect import show_inspection
from gputime.errors import GputimeError
from gputime.vendors.nvidia.code.opcodes import class_of
from peers import WORKLOADS, cuobjdump_functions, cuobjdump_opcodes, inspected_opcodes
from support import CALLS, assert_refused, by_name, folder_of, gputime, inspected, nvcc, one_line, output_of

ARCHS = ["75", "80", "86", "89", "90", "90a", "100", "103f", "110", "120a", "121"]
SM_90 = "-gencode=arch=compute_90,code=sm_90"
PTX = """// a comment, with add.s32 %r1, %r1, 1;
.version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b32 r) elsewhere (.param .b32 a);
.file 1 "a//b;c.cu"
.visible .entry k(.param .u64 p) .maxntid 64, 1, 1
{
  .reg .b64 %rd<3>; .reg .f32 %f<3>; .reg .pred p1;
  .loc 1 2 3
  ld.param.u64 %rd1, [p]; /* ld.global.f32 %f1, [%rd1]; */
again: ld.global.v2.f32 {%f1, %f2}, [%rd1];
  { .reg .b32 t; ld.shared::cta.b32 t, [%rd1]; }
  add.f32 %f1, %f1,
     %f2;
  @!p1 bra again;
  ret;
}
"""


def test_opcodes_equal_cuobjdumps_on_every_architecture():
    nvcc(
        "-fatbin",
        *(f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in ARCHS),
        CALLS,
        "-o",
        "all.fatbin",
    )
    kernels = inspected("all.fatbin")
    assert {kernel["arch"] for kernel in kernels} == {f"sm_{arch}" for arch in ARCHS}
    assert inspected_opcodes(kernels) == cuobjdump_opcodes(Path("all.fatbin"))
    for kernel in kernels:
        assert sum(kernel["opcodes"].values()) == kernel["instructions"] + kernel["padding"]
        assert sum(kernel["classes"].values()) == kernel["instructions"]
        assert 0 < kernel["padding"] <= kernel["opcodes"]["NOP"]
        assert kernel["shared_bytes"] == {"first": 0, "second": 1024}[kernel["name"]]
        assert kernel["local_bytes"] == 160 and max(kernel["occupancy"].values()) == 1


def test_blackwells_matrix_instructions_are_told_apart():
    kinds = ["f16", "i8", "f8f6f4", "tf32"]
    lines = [f"tcgen05.mma.cta_group::1.kind::{kind} [r], d, d, r, p;" for kind in kinds]
    lines.append("tcgen05.mma.cta_group::1.kind::mxf4.block_scale [r], d, d, r, [r], [r], p;")
    Path("mma.ptx").write_text(
        ".version 9.0\n.target sm_100a\n.address_size 64\n.visible .entry k(.param .u64 a, .param .u32 b) {\n"
        ".reg .b64 d; .reg .b32 r; .reg .pred p; ld.param.u64 d, [a]; ld.param.u32 r, [b];\n"
        f"setp.ne.u32 p, r, 0; {' '.join(lines)} ret; }}"
    )
    nvcc("-cubin", "-arch=sm_100a", "mma.ptx", "-o", "mma.cubin")
    kernels = inspected("mma.cubin")
    assert inspected_opcodes(kernels) == cuobjdump_opcodes(Path("mma.cubin"))
    assert kernels[0]["classes"]["tensor"] == inspected("mma.ptx")[0]["classes"]["tensor"] == 5


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["-shared", "-Xcompiler=-fPIC"],
        ["-lib"],
        ["-c"],
        ["-dc"],
        ["-rdc=true"],
        ["-c", "-Xfatbin=-compress-all", "--compress-mode=speed"],
        ["-c", "-Xfatbin=-compress-all", "--compress-mode=size"],
        ["-c", "--no-compress"],
    ],
    ids=" ".join,
)
def test_each_kind_of_file(options):
    nvcc(SM_90, *options, CALLS, "-o", "built")
    kernels = inspected("built")
    assert inspected_opcodes(kernels) == cuobjdump_opcodes(Path("built"))
    assert {kernel["name"] for kernel in kernels if kernel["is_kernel"]} == {"first", "second"}
    assert by_name(kernels)["second"]["shared_bytes"] == 1024


def test_resources_and_occupancy(cubins):
    known = by_name(inspected(cubins / "known.cubin"))
    assert known["shared_limited"]["shared_bytes"] == 48 << 10
    assert known["shared_limited"]["occupancy"]["64"] == 0.125
    assert known["bank_conflict"]["occupancy"]["32"] == 0.5
    second = by_name(inspected(cubins / "calls.cubin"))["second"]
    dump = folder_of("nvidia-cuda-cuobjdump", "cuobjdump") / "cuobjdump"
    usage = subprocess.check_output([dump, "-res-usage", cubins / "calls.cubin"], text=True)
    registers, constant = map(int, re.search(r"second.*\s+REG:(\d+).*CONSTANT.0.:(\d+)", usage).groups())
    assert (second["registers"], second["constant_bytes"]) == (registers, constant + 400)
    assert (second["occupancy"]["128"], second["occupancy"]["256"]) == (1, 0)  # its launch bounds


def test_the_listing_equals_cuobjdumps(cubins):
    kernels = inspected(cubins / "calls.cubin", "--kernel", ".")
    ours = {kernel["mangled_name"]: [row["sass"] for row in kernel["listing"]] for kernel in kernels}
    assert ours == {name: texts for _, name, texts in cuobjdump_functions(cubins / "calls.cubin")}


@pytest.mark.parametrize("options", [["-lineinfo"], ["-lineinfo", "-rdc=true"], ["-G"]], ids=" ".join)
@pytest.mark.parametrize("view", ["-gi", "-gp"])
def test_lines_equal_nvdisasms(options, view):
    nvcc("-cubin", "-arch=sm_90", *options, CALLS, "-o", "calls.cubin")
    tool = folder_of("nvidia-cuda-nvdisasm", "nvdisasm") / "nvdisasm"
    theirs, frames, fresh = {}, [], []
    for line in subprocess.check_output([tool, "-c", view, "calls.cubin"], text=True).splitlines():
        if found := re.match(r"\.text\.(.*):", line):
            function, frames = found[1], []
        elif found := re.search(r'## File "(.*?)", line (\d+)', line):
            fresh.append(f"{'PTX' if view == '-gp' else Path(found[1]).name}:{found[2]}")
        elif line.startswith("$__internal"):
            frames = []
        elif found := re.match(r"\s+/\*(\w+)\*/", line):
            theirs[function, int(found[1], 16)] = frames = fresh or frames
            fresh = []

    def frames_of(row):
        if view == "-gp":
            return [f"PTX:{row['ptx_line']}"] * bool(row["ptx_line"])
        chain = [f"{row['file']}:{row['line']}", *(row["inlined_at"] or "").split()] * bool(row["file"])
        return [Path(frame).name for frame in chain]

    kernels = inspected("calls.cubin", "--kernel", ".")
    ours = {
        (one["mangled_name"], row["address"]): frames_of(row) for one in kernels for row in one["listing"]
    }
    assert ours == theirs and any(ours.values())


def test_the_listing_stands_beside_its_source(cubins):
    lines = output_of(
        "inspect", cubins / "calls.cubin", "--kernel", "first", env={"COLUMNS": "160"}
    ).splitlines()
    call = next(at for at, line in enumerate(lines) if line.endswith("x += outer(x);"))
    inlined = one_line("\n".join(lines[call:]))
    assert re.search(
        r"calls.cu:9 return inner\(x\) \* 3.*calls.cu:6 .* return x \* x.* FFMA .* fma.rn.f32", inlined
    )
    assert "Compile with -lineinfo" in output_of("inspect", cubins / "bare.cubin", "--kernel", "first")


def test_a_source_that_has_changed_or_gone_is_named():
    shutil.copy(WORKLOADS / "known.cu", "my kernels.cu")
    nvcc("-cubin", "-arch=sm_90", "-lineinfo", "my kernels.cu", "-o", "k.cubin")
    Path("my kernels.cu").write_text("// new\n" + Path("my kernels.cu").read_text())
    changed = one_line(output_of("inspect", "k.cubin", "--kernel", "strided"))
    assert "is newer than k.cubin, so its lines may have moved" in changed
    Path("my kernels.cu").unlink()
    assert "my kernels.cu was not found" in one_line(output_of("inspect", "k.cubin", "--kernel", "strided"))


@pytest.mark.parametrize("saved", [PTX, "\ufeff" + PTX.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_ptx(saved):
    Path("k.ptx").write_bytes(saved.encode())
    [kernel] = inspected("k.ptx")
    assert (kernel["name"], kernel["arch"], kernel["registers"]) == ("k", "compute_80", None)
    assert kernel["opcodes"] == {"ld": 3, "add": 1, "bra": 1, "ret": 1}
    assert kernel["classes"] == {"load": 3, "branch": 2, "FP32": 1}


def test_classes():
    expected = {
        "load": "LDG ULDC LDSM UTMALDG cp.async.cg.shared.global",
        "store": "STG UTMASTG st.global.f64",
        "atomic": "ATOMG RED REDG red.global.add.f32",
        "tensor": "HMMA HGMMA UTCQMMA DMMA mma.sync.aligned.m16n8k8.f32 wgmma.fence",
        "integer": "IMAD UIADD3 LOP3 VIMNMX add.s32 and.pred",
        "FP64": "DFMA setp.lt.f64",
        "warp": "REDUX SHFL",
        "barrier": "BAR DEPBAR LDGDEPBAR cp.async.wait_group",
    }
    for name, opcodes in expected.items():
        assert {class_of(opcode) for opcode in opcodes.split()} == {name}


def test_choosing_an_architecture_and_csv():
    nvcc("-c", "-gencode=arch=compute_80,code=[sm_80,compute_80]", SM_90, CALLS, "-o", "two.o")
    for typed, archs in (
        ("sm_90", {"sm_90"}),
        ("8.0", {"sm_80", "compute_80"}),
        ("COMPUTE_80", {"compute_80"}),
    ):
        assert {kernel["arch"] for kernel in inspected("two.o", "--arch", typed)} == archs
    rows = list(csv.DictReader(output_of("inspect", "two.o", "--format", "csv").splitlines()))
    for row, kernel in zip(rows, inspected("two.o"), strict=True):
        assert int(row["ptx_ld" if "compute" in row["arch"] else "FFMA"]) == kernel["opcodes"].get(
            "ld", kernel["opcodes"].get("FFMA")
        )
    assert_refused(gputime("inspect", "two.o", "--arch", "sm_75"), "no code for sm_75", "sm_80, sm_90")
    assert_refused(gputime("inspect", "two.o", "--arch", "hopper"), "such as sm_90")
    assert_refused(gputime("inspect", "two.o", "--kernel", "third"), "No kernel matches")


def test_a_file_without_gpu_code_says_so():
    Path("empty").touch()
    nvcc("-dc", "-gencode=arch=compute_90,code=lto_90", CALLS, "-o", "lto.o")
    assert_refused(gputime("inspect", "/bin/sh"), "has no GPU code", "--instructions")
    assert_refused(gputime("inspect", "empty"), "has no GPU code")
    assert_refused(gputime("inspect", CALLS), "has no GPU code", "nvcc")
    assert_refused(gputime("inspect", "lto.o"), "link-time")
    assert_refused(gputime("inspect", "absent"), "does not exist")


def test_a_damaged_file_says_so(cubins):
    nvcc("-fatbin", "-arch=sm_90", "-Xfatbin=-compress-all", CALLS, "-o", "whole.fatbin")
    fatbin = Path("whole.fatbin").read_bytes()
    for content in (
        fatbin[:-50],
        fatbin[:120] + bytes(500) + fatbin[620:],
        (cubins / "calls.cubin").read_bytes()[:9000],
        PTX[:-9].encode(),
    ):
        Path("damaged").write_bytes(content)
        assert_refused(gputime("inspect", "damaged"), "is damaged")


def test_no_damage_gives_a_traceback(cubins, capfd, monkeypatch):
    monkeypatch.setattr("gputime.vendors.nvidia.code.sass._run", lambda _, functions: [None] * len(functions))
    whole, chance, refused = (cubins / "calls.cubin").read_bytes(), random.Random(4), 0
    for _ in range(300):
        content = bytearray(whole)
        for _ in range(20):
            content[chance.choice([chance.randrange(4000), -chance.randrange(2000)])] = chance.randrange(256)
        Path("fuzzed").write_bytes(content)
        try:
            show_inspection(Path("fuzzed"), ".", None, "json")
        except GputimeError:
            refused += 1
    assert 0 < refused < 300
