"""Asks for the whole of the GPU's memory while holding some of it."""

import torch

total = torch.cuda.get_device_properties(0).total_memory
held = torch.zeros(1 << 30, dtype=torch.uint8, device="cuda")  # HOLDER
wanted = torch.empty(total, dtype=torch.uint8, device="cuda")  # CAUSE
