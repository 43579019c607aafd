"""Frameworks, and OpenCL on the GPU."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import MIB, by_name, calls_of, query, record, script

pytestmark = pytest.mark.gpu


def run(source, **env):
    Path("app.py").write_text(textwrap.dedent(source))
    done = record(sys.executable, "app.py", env=env)
    assert (done.status, done.summary["complete"]) == (0, True)
    assert all(error["harmless"] for error in done.summary["errors"])
    assert done.summary["devices"][0]["peak_bytes"] < done.summary["devices"][0]["memory_bytes"]
    return done


def calls_matching(done, word):
    return sum(kernel["calls"] for kernel in done.summary["kernels"] if word in kernel["full_name"])


def test_triton_and_expandable_segments():
    source = """
        import torch, triton, triton.language as tl
        @triton.jit
        def double(x):
            at = x + tl.program_id(0) * 128 + tl.arange(0, 128)
            tl.store(at, tl.load(at) * 2)
        x = torch.ones(1 << 26, device="cuda")
        for _ in range(5):
            double[(1024,)](x)
        print(x[0].item())
    """
    done = run(source, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    assert (done.stdout, calls_of(done.summary)["double"]) == ("32.0\n", 5)
    assert 256 * MIB <= done.summary["totals"]["peak_device_bytes"] < 300 * MIB
    assert done.summary["memory"]["never_freed_bytes"] == 0


def test_torch_profiler_and_a_forked_worker():
    done = run("""
        import multiprocessing, torch
        def work():
            x = torch.zeros(8, device="cuda")
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
                for _ in range(10):
                    x.cos_()
            print(round(x.sin_()[0].item(), 2), flush=True)
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        work()
    """)
    assert (done.stdout, len(done.summary["processes"])) == ("0.67\n0.67\n", 2)
    assert (calls_matching(done, "cos_kernel"), calls_matching(done, "sin_kernel")) == (20, 2)


def test_cupy():
    done = run("""
        import cupy
        x = cupy.ones(1 << 20)
        for _ in range(7):
            x = cupy.sqrt(x)
        print(x[0])
    """)
    assert (done.stdout, calls_matching(done, "cupy_sqrt")) == ("1.0\n", 7)
    assert done.summary["memory"]["never_freed_bytes"] == 0


def test_jax():
    done = run("""
        import jax, jax.numpy as jnp
        step, x = jax.jit(jnp.tanh), jnp.zeros(1 << 20)
        for _ in range(7):
            x = step(x)
        print(x[0])
    """)
    assert (done.stdout, calls_matching(done, "tanh")) == ("0.0\n", 7)
    assert done.summary["memory"]["never_freed_bytes"] == 0


def system_loaders():
    listing = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True).splitlines()
    return [line.split()[-1] for line in listing if "libOpenCL.so.1 " in line]


def test_opencl_on_the_gpu_under_each_system_loader(tmp_path):
    (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    assert system_loaders()
    for loader in system_loaders():
        source = f"import ctypes; ctypes.CDLL({loader!r}); from gputime.demo.opencl import main; main()"
        env = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": "libnvidia-opencl.so.1"}
        done = record("python3", "-c", source, name="opencl", env=env)
        assert (calls_of(done.summary), done.summary["complete"]) == ({"smooth": 20, "finish": 20}, True)
        (device,) = done.summary["devices"]
        assert "NVIDIA" in device["name"] and device["uuid"].startswith("GPU-")
        (lag,) = query(
            done.capture,
            "SELECT min(kernels.start_ns - calls.start_ns) AS ns FROM kernels JOIN calls USING (call)",
        )
        assert 0 < lag["ns"] < 5_000_000


def test_pyopencl_on_the_gpu(tmp_path):
    (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    source = (
        "cl.enqueue_copy(queue, values, host); launch(500); cl.enqueue_copy(queue, host, values); "
        "print(host[0], queue.properties)"
    )
    done = record(*script("on_opencl", source), env={"OCL_ICD_VENDORS": str(tmp_path)})
    assert (done.stdout, calls_of(done.summary), done.summary["complete"]) == ("500 0\n", {"add": 500}, True)
    assert "NVIDIA" in done.summary["devices"][0]["name"]
    assert by_name(done.summary["copies"], "direction")["host to device"]["pageable_bytes"] == 4096
