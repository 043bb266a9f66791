"""Training under torch.compile, with and without CUDA graphs.

Every value is a small whole number, so the results are exact whichever kernels autotuning picks.
"""

import torch
from repeatable import digest


def loss_of(inputs, first, second):
    return ((inputs @ first).relu() @ second).clamp(-8, 8).sum()


def small_numbers(*shape):
    return torch.randint(-1, 2, shape, device="cuda").float()


torch.manual_seed(0)
for mode in ["default", "reduce-overhead"]:
    compiled = torch.compile(loss_of, mode=mode)
    weights = [small_numbers(64, 64).requires_grad_() for _ in range(2)]
    for _ in range(8):
        torch.compiler.cudagraph_mark_step_begin()
        loss = compiled(small_numbers(32, 64), *weights)
        loss.backward()
        print(mode, int(loss.item()))
        with torch.no_grad():
            for weight in weights:
                weight.sub_(weight.grad.sign()).clamp_(-1, 1)
                weight.grad = None
    print(digest(weight + 2 for weight in weights))  # the sum hides the sign of zeros
