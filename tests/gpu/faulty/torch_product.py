import torch

weights = torch.ones(64, 64, device="cuda")
free, _ = torch.cuda.mem_get_info()
cache = torch.empty(free - (6 << 20), dtype=torch.uint8, device="cuda")  # HOLDER
print(weights @ weights)  # CAUSE
