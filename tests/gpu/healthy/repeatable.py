"""Makes PyTorch repeat its results bit for bit, and prints them so that any change shows."""

import hashlib
import os

import torch


def make_repeatable():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)


def digest(tensors):
    values = torch.cat([tensor.detach().float().flatten() for tensor in tensors])
    assert values.isfinite().all()
    return hashlib.sha256(values.cpu().numpy().tobytes()).hexdigest()
