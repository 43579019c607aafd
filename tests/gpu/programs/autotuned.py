"""A Triton kernel that is tuned over three variants, and then run."""

import torch
import triton
import triton.language as tl

SIZE = 1 << 24


@triton.autotune(
    [triton.Config({"tile": tile}, num_warps=warps) for tile, warps in [(128, 4), (1024, 4), (1024, 8)]],
    key=[],
    do_bench=lambda launch, quantiles: triton.testing.do_bench(launch, 1, 3, quantiles=quantiles),
)
@triton.jit
def double(source, target, tile: tl.constexpr):
    at = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(target + at, 2 * tl.load(source + at))


source, target = torch.ones(SIZE, device="cuda"), torch.empty(SIZE, device="cuda")
for _ in range(50):
    double[lambda chosen: (SIZE // chosen["tile"],)](source, target)
torch.cuda.synchronize()
