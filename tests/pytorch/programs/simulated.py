"""Gives the real PyTorch, on the simulated CUDA if there is one: `from simulated import torch`.

There its allocator, copies and streams work as on a GPU. Its kernels do nothing.
"""

import ctypes
import os
import sys
from pathlib import Path

folder = os.environ.get("SIMULATED_CUDA")
if folder:
    # Once the simulated cudart is loaded, it answers to the name of the wheel's own.
    own = next(Path(sys.prefix).glob("lib/*/site-packages/nvidia/*/lib/libcudart.so.1?"))
    for name in ("librest_of_driver.so", own.name, "librest_of_cudart.so"):
        ctypes.CDLL(f"{folder}/{name}", ctypes.RTLD_GLOBAL)
    # And so does another copy of one of PyTorch's libraries.
    for path in os.environ.get("LOADED_FIRST", "").split():
        ctypes.CDLL(path)

import torch  # noqa: E402, F401
