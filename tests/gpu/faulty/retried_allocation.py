"""An allocation fails, and succeeds once PyTorch has given its cached block back."""

import torch

free, _ = torch.cuda.mem_get_info()
for share in (0.55, 0.6):
    torch.empty(int(free * share), dtype=torch.uint8, device="cuda")[:16].zero_()
print("retries", torch.cuda.memory_stats()["num_alloc_retries"])
