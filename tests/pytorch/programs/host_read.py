"""Reads a CUDA tensor on the host, as an extension without a check of the device would."""

import ctypes

from simulated import torch

first = torch.empty(128, device="cuda")
weights = torch.empty(1024, device="cuda")  # MADE
# The simulator keeps GPU memory where the host can read it.
ctypes.CDLL(None).mprotect(ctypes.c_void_p(first.data_ptr()), 4096, 0)
print(ctypes.c_float.from_address(weights.data_ptr() + 8).value)  # CAUSE
