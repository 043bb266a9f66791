"""What an autograd node costs. Run it plainly and under the preload, with PyTorch and a driver."""

import ctypes
import time

import torch

NODES = 564
DEPTH = 25
ROUNDS = 600
weight = torch.ones(1, requires_grad=True)


def forward(depth):
    if depth > 0:
        return forward(depth - 1)
    value = weight
    for _ in range(NODES // 2):
        value = value.neg()
        value = value.clone()
    return value


def nanoseconds_per_node():
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter_ns()
        loss = forward(DEPTH)
        middle = time.perf_counter_ns()
        loss.backward()
        times.append((middle - start, time.perf_counter_ns() - middle))
        del loss
    return [min(each) // NODES for each in zip(*times)]


ctypes.CDLL("libcuda.so.1").cuInit(0)
print("forward {} ns a node, backward {} ns".format(*nanoseconds_per_node()))
