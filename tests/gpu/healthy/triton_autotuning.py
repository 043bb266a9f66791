"""An autotuned Triton matrix product. Whole numbers make it exact whichever configuration wins."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BLOCK": 32}, num_warps=2),
        triton.Config({"BLOCK": 64}, num_warps=4),
        triton.Config({"BLOCK": 128}, num_warps=8, num_stages=2),  # opts in to more shared memory
    ],
    key=["size"],
)
@triton.jit
def product(left, right, out, size, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, size, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        left_block = tl.load(left + rows[:, None] * size + inner[None, :])
        right_block = tl.load(right + inner[:, None] * size + columns[None, :])
        total += tl.dot(left_block, right_block)
    tl.store(out + rows[:, None] * size + columns[None, :], total)


def multiply(size):
    left, right = torch.randint(-2, 3, (2, size, size), device="cuda").half()
    out = torch.empty(size, size, device="cuda")
    product[lambda meta: (size // meta["BLOCK"], size // meta["BLOCK"])](left, right, out, size)
    assert torch.equal(out, left.float() @ right.float())
    return out


torch.manual_seed(0)
for size in (256, 1024):
    print(size, multiply(size).long().square().sum().item())
