"""Hands tensors to a kernel that faults, as an extension would: bad_addresses.py SCENARIO CUBIN"""

import ctypes
import sys
from ctypes import byref, c_long, c_void_p

from simulated import torch

FAR = 1 << 40
INTS = {"dtype": torch.int32, "device": "cuda"}
LARGE = 8 << 20  # such a tensor has a block of its own

cuda = ctypes.CDLL("libcuda.so.1")
torch.cuda.synchronize()
stream = torch.cuda.Stream()
torch.cuda.set_stream(stream)
handle, module = c_void_p(stream.cuda_stream), c_void_p()
cuda.cuModuleLoad(byref(module), sys.argv[2].encode())


def launch(name, *values, blocks=1):
    kernel = c_void_p()
    cuda.cuModuleGetFunction(byref(kernel), module, name)
    arguments = (c_void_p * len(values))(*[ctypes.addressof(each) for each in values])
    cuda.cuLaunchKernel(kernel, blocks, 1, 1, 1, 1, 1, 0, handle, arguments, None)


def store(address, offset):
    launch(b"_Z5storePil", c_void_p(address), c_long(offset))


def capture(work):
    graph, executable = c_void_p(), c_void_p()
    cuda.cuStreamBeginCapture_v2(handle, 2)
    work()
    cuda.cuStreamEndCapture(handle, byref(graph))
    cuda.cuGraphInstantiateWithFlags(byref(executable), graph, c_long(0))
    return lambda: cuda.cuGraphLaunch(executable, handle)


def past_the_end():
    neighbour = torch.empty(300, **INTS)
    table = torch.empty(1000, **INTS)  # TABLE
    store(table.data_ptr(), FAR)
    return neighbour, table


def freed_after_the_launch():
    launch(b"_Z4spini", ctypes.c_int(300))
    table = torch.empty(1000, **INTS)  # QUEUED
    address = table.data_ptr()
    store(address, FAR)
    del table
    successor = torch.empty(2000, **INTS)
    assert successor.data_ptr() == address
    return successor


def freed_before_the_launch():
    table = torch.empty(LARGE, **INTS)  # MADE
    address = table.data_ptr()
    del table  # FREED
    torch.cuda.empty_cache()
    store(address, 0)


def graph_outlives_its_input():
    table = torch.empty(LARGE, **INTS)  # INPUT
    address = table.data_ptr()
    replay = capture(lambda: store(address, 0))
    table = None  # DROPPED
    torch.cuda.empty_cache()
    replay()


def graph_frees_its_own():
    torch.empty(1, **INTS)

    def work():
        between = torch.empty(1000, **INTS)  # BETWEEN
        store(between.data_ptr(), FAR)

    replay = capture(work)
    successor = torch.empty(1000, **INTS)
    replay()
    return successor


kept = globals()[sys.argv[1]]()
print(cuda.cuCtxSynchronize())
