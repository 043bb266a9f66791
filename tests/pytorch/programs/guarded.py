"""Uses PyTorch's allocator as programs do, and overruns its tensors: guarded.py SCENARIO CUBIN"""

import ctypes
import os
import sys
import threading
from ctypes import byref, c_long, c_void_p

from simulated import torch

INTS = {"dtype": torch.int32, "device": "cuda"}
cuda = ctypes.CDLL("libcuda.so.1")


def store(address, index):
    module, kernel = c_void_p(), c_void_p()
    cuda.cuModuleLoad(byref(module), sys.argv[2].encode())
    cuda.cuModuleGetFunction(byref(kernel), module, b"_Z5storePil")
    values = c_void_p(address), c_long(index)
    arguments = (c_void_p * 2)(*map(ctypes.addressof, values))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)


def tell(name, tensor):
    """Says on stderr, which may differ from a plain run's, whether the pool holds the tensor."""
    segments = torch.cuda.memory._snapshot()["segments"]
    pooled = any(0 <= tensor.data_ptr() - each["address"] < each["total_size"] for each in segments)
    print(f"{name}: {'pooled' if pooled else 'guarded'}", file=sys.stderr)


def into_the_slack():
    table = torch.empty(1000, **INTS)  # SLACK
    for _ in range(3):
        store(table.data_ptr(), 1000)  # SPOILS
    return table


def into_the_neighbour():
    table = torch.empty(1024, **INTS)  # FIRST
    neighbour = torch.empty(1024, **INTS)
    store(table.data_ptr(), 1024)
    return table, neighbour


def after_the_free():
    table = torch.empty(1000, **INTS)  # MADE
    address = table.data_ptr()
    del table  # FREED
    store(address, 0)


def one_tensor():
    torch.cuda.synchronize()
    tell("only", torch.empty(1000, **INTS))


def statistics():
    first = torch.empty(1000, **INTS)
    tell("first", first)
    second = torch.arange(3000, dtype=torch.int32).cuda()
    print(torch.cuda.memory_allocated(), second.data_ptr() % 512, second.cpu().sum().item())
    del second
    print(torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated())
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.reset_accumulated_memory_stats()
    print(torch.cuda.max_memory_allocated(), torch.cuda.memory_stats()["allocation.all.allocated"])
    print(torch.cuda.memory_reserved() >= torch.cuda.memory_allocated(), torch.empty(0, **INTS).data_ptr())
    first.record_stream(torch.cuda.Stream())
    torch.cuda.caching_allocator_delete(torch.cuda.caching_allocator_alloc(100))
    try:
        torch.empty(1 << 40, **INTS)
    except torch.cuda.OutOfMemoryError:
        print("out of memory")
    tell("after", torch.empty(1000, **INTS))


def private_pool():
    torch.cuda.init()
    torch.cuda.set_stream(torch.cuda.Stream())
    pool, bindings = torch.cuda.graph_pool_handle(), torch._C
    older = not hasattr(bindings, "_cuda_endAllocateToPool")
    getattr(bindings, f"_cuda_beginAllocateCurrent{'Stream' if older else 'Thread'}ToPool")(0, pool)
    inside = torch.empty(1000, **INTS)
    bindings._cuda_endAllocateCurrentStreamToPool(0) if older else bindings._cuda_endAllocateToPool(0, pool)
    tell("inside", inside)
    tell("outside", torch.empty(1000, **INTS))
    # As torch.compile checks its graphs' tensors.
    print(bindings._cuda_checkPoolLiveAllocations(0, pool, {inside.data_ptr()}))
    print(bindings._has_Standard_Deleter(inside.untyped_storage()._cdata))


def threads_and_children():
    tensors = [torch.empty(1000, **INTS)]
    thread = threading.Thread(target=lambda: tensors.append(torch.empty(1000, **INTS)))
    thread.start()
    thread.join()
    tell("thread", tensors[1])
    if (child := os.fork()) == 0:
        tensors.clear()
        os._exit(0)
    print(os.waitpid(child, 0)[1])


def sharing():
    values = torch.arange(1000, dtype=torch.int32).cuda()
    tell("before", values)
    try:
        values.untyped_storage()._share_cuda_()
    except RuntimeError as error:  # the simulated runtime has no IPC
        assert "invalid device pointer" not in str(error)
    tell("after", values)
    print(values.cpu().sum().item())


kept = globals()[sys.argv[1]]()
print(cuda.cuCtxSynchronize(), file=sys.stderr)
sys.stdout.flush()
