"""A tensor is used on a side stream and dropped, so the allocator gives its memory to the next one."""

import torch

side = torch.cuda.Stream()
table = torch.ones(1000, device="cuda")
indices = torch.zeros(256, dtype=torch.long, device="cuda")
# Loading a kernel at its first launch would wait for the sleep.
torch.full_like(indices, 1)
with torch.cuda.stream(side):
    torch.cuda.synchronize()
    table[indices]
    torch.cuda._sleep(400_000_000)
    rows = table[indices]  # CAUSE
del indices  # FREED
stamps = torch.full((256,), 1 << 20, device="cuda")  # REUSED
torch.cuda.synchronize()
