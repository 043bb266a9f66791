"""Mistakes that a framework's pool hides: silent_overruns.py SCENARIO"""

import sys
from types import SimpleNamespace

FILL = 'extern "C" __global__ void fill(float* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }'


def cupy_slack():
    import cupy

    values = cupy.zeros(1000, cupy.float32)  # cupy_slack MADE
    for _ in range(20):
        cupy.RawKernel(FILL, "fill")((4,), (256,), (values,))  # cupy_slack CAUSE
    print(values.sum())


def cupy_page():
    import cupy

    values = cupy.zeros(1024, cupy.float32)  # cupy_page MADE
    cupy.RawKernel(FILL, "fill")((5,), (256,), (values,))  # cupy_page CAUSE
    cupy.cuda.Device().synchronize()


def borrow(values, length):
    """A tensor on another's memory, as an extension makes one."""
    import torch

    layout = {**values.__cuda_array_interface__, "shape": (length,)}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout), device="cuda")


def torch_page():
    import torch

    values = torch.zeros(1024, device="cuda")  # torch_page MADE
    borrow(values, 1280).fill_(1)  # torch_page CAUSE
    torch.cuda.synchronize()


def torch_stale():
    import torch

    values = torch.zeros(1000, device="cuda")  # torch_stale MADE
    borrowed = borrow(values, 1000)
    del values
    borrowed.add_(1)  # torch_stale CAUSE
    torch.cuda.synchronize()


globals()[sys.argv[1]]()
