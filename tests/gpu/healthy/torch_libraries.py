"""Each of NVIDIA's libraries through PyTorch, with the searches for algorithms that fail by design."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def show(name, values):
    print(name, tuple(values.shape), bool(values.isfinite().all()))


torch.manual_seed(0)
torch.set_default_device("cuda")
for benchmark, dtype, groups in [(False, torch.float32, 1), (True, torch.float16, 3)]:
    torch.backends.cudnn.benchmark = benchmark
    layers = nn.Sequential(nn.Conv2d(3, 9, 3, groups=groups), nn.BatchNorm2d(9), nn.Linear(15, 7)).to(dtype)
    layers(torch.randn(2, 3, 17, 17, dtype=dtype)).mean().backward()
    show("convolution", layers[0].weight.grad)

show("recurrence", nn.LSTM(8, 8)(torch.randn(4, 2, 8))[0])
with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
    heads = torch.randn(1, 2, 64, 64, dtype=torch.bfloat16)
    show("attention", nn.functional.scaled_dot_product_attention(heads, heads, heads))

matrix = torch.randn(30, 30)
show("dot", matrix[0] @ matrix[1])
show("fft", torch.fft.rfft2(matrix))
show("solve", torch.linalg.solve(matrix, matrix))
show("sparse", matrix.to_sparse() @ matrix)
show("compiled at run time", torch.special.i0e(matrix))

dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(matrix)
show("reduced", matrix)
dist.destroy_process_group()
