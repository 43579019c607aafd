"""Analysis that needs no capture."""

import numpy as np
import pytest

from gputime import units
from gputime.analysis.names import short_names
from gputime.capture.stretches import Stretches
from gputime.vendors.calls import error_name, kind_of
from gputime.vendors.demand import Demand
from gputime.vendors.nvidia.cupti import cupti_for_old_gpus
from gputime.vendors.nvidia.occupancy import advice, occupancy
from gputime.views.terminal import shortened

H100 = {
    "compute_major": 9,
    "sm_count": 132,
    "warp_threads": 32,
    "block_threads": 1024,
    "sm_threads": 2048,
    "block_registers": 65536,
    "sm_registers": 65536,
    "block_shared_bytes": 49152,
    "optin_shared_bytes": 232448,
    "reserved_shared_bytes": 1024,
    "sm_shared_bytes": 233472,
}
RTX_3090 = {
    **H100,
    "compute_major": 8,
    "compute_minor": 6,
    "sm_threads": 1536,
    "optin_shared_bytes": 101376,
    "sm_shared_bytes": 102400,
}


def test_union_equals_painting_each_nanosecond():
    chance = np.random.default_rng(1)
    for _ in range(200):
        starts = chance.integers(0, 200, chance.integers(0, 30))
        stops = starts + chance.integers(0, 25, len(starts))
        painted = {ns for start, stop in zip(starts, stops, strict=True) for ns in range(start, stop)}
        union = Stretches(starts, stops)
        assert [
            ns for start, stop in zip(union.starts, union.stops, strict=True) for ns in range(start, stop)
        ] == sorted(painted)


@pytest.mark.parametrize(
    ("device", "demand", "fraction", "expected"),
    [
        (H100, Demand(256, 32, 0), 1, None),
        (
            H100,
            Demand(32, 16, 0),
            0.5,
            "An SM holds 32 blocks of 32 threads; at 64 threads, occupancy is 100%.",
        ),
        (
            H100,
            Demand(768, 16, 0),
            0.75,
            "An SM holds 2 blocks of 768 threads; at 512 threads, occupancy is 100%.",
        ),
        (
            H100,
            Demand(64, 16, 49152),
            0.125,
            "48 KiB shared: 4 blocks an SM; at 45,568 bytes, occupancy is 15.6%.",
        ),
        (
            H100,
            Demand(256, 128, 100_000),
            0.25,
            "128 registers a thread and 97.7 KiB shared: 2 blocks an SM; at 80 and 76,800 bytes, occupancy "
            "is 37.5%.",
        ),
        (
            H100,
            Demand(128, 16, 8192, 16384),
            1 / 16,
            "8 KiB shared: 1 block an SM; at full carve-out, occupancy is 100%.",
        ),
        (
            RTX_3090,
            Demand(256, 200, 0),
            1 / 6,
            "200 registers a thread: 1 block an SM; at 128, occupancy is 33.3%.",
        ),
    ],
)
def test_occupancy_and_its_remedy(device, demand, fraction, expected):
    assert occupancy(device, demand).fraction == pytest.approx(fraction)
    assert advice(device, demand) == expected


def test_occupancy_of_an_unknown_chip_is_unknown():
    assert occupancy({**H100, "compute_major": 99}, Demand(256, 32, 0)) is None


def test_short_names():
    elementwise = (
        "void at::native::vectorized_elementwise_kernel<4, at::native::{}<float>, std::array<char*, "
        "1ul>>(int)"
    )
    expected = {
        "plain": "plain",
        "(anonymous namespace)::hidden(int*)": "hidden",
        "void solver::step<4>(float (*)(int))": "step<4>",
        "void solver::step<8>(float (*)(int))": "step<8>",
        "scale(float*)": "scale(float*)",
        "scale(double*)": "scale(double*)",
        elementwise.format("FillFunctor"): "vectorized_elementwise_kernel<FillFunctor>",
        elementwise.format("CUDAFunctor_add"): "vectorized_elementwise_kernel<CUDAFunctor_add>",
    }
    assert short_names(expected) == expected


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("vectorized_elementwise_kernel<FillFunctor>", "vectorized…<FillFunctor>"),
        ("vectorized_elementwise_kernel<direct_copy_kernel_cuda>", "vector…<direct_copy_ker…"),
        ("sm90_xmma_gemm_f32f32_tf32f32_tn_n", "sm90_xmma_gemm_…f32_tn_n"),
    ],
)
def test_long_names_keep_what_tells_them_apart(name, short):
    assert shortened(name, 24) == short


def test_calls_and_their_errors():
    kinds = {
        "cudaLaunchKernelExC": "launch",
        "cudaGraphLaunch": "graph",
        "cudaLaunchHostFunc": "other",
        "cudaMemcpy": "blocking copy",
        "cudaMemcpyAsync": "copy",
        "cudaEventSynchronize": "wait",
        "clEnqueueSVMMemcpy": "copy",
        "cudaFree": "memory",
    }
    assert {name: kind_of(name) for name in kinds} == kinds
    assert error_name("cudaLaunchKernel", 209) == "cudaErrorNoKernelImageForDevice"
    assert error_name("cuLaunchKernel", 209) == "CUDA_ERROR_NO_BINARY_FOR_GPU"
    assert error_name("clBuildProgram", -11) == "CL_BUILD_PROGRAM_FAILURE"


@pytest.mark.parametrize(("pci_id", "chosen"), [("0x1db4", "libcupti.so.12"), ("0x1eb8", None)])
def test_volta_gets_the_older_cupti(tmp_path, pci_id, chosen):
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0/device").write_text(f"{pci_id}\n")
    assert getattr(cupti_for_old_gpus(tmp_path), "name", None) == chosen


def test_units_round_without_misleading():
    assert [units.duration(ns) for ns in (0, 999, 999_600, 21_940_000)] == [
        "0 ns",
        "999 ns",
        "1.00 ms",
        "21.9 ms",
    ]
    assert [units.size(size) for size in (512, 1 << 20, 2_254_857_830)] == ["512 B", "1 MiB", "2.1 GiB"]
    assert [units.percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "<1%", "99%", "100%"]
