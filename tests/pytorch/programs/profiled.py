"""Prints what PyTorch's profiler has heard from the allocator."""

from simulated import torch

torch.cuda.init()
with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
    torch.empty(1000, device="cuda")
print([each.nbytes() for each in profile.kineto_results.events() if each.name() == "[memory]"])
