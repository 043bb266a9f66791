"""Uses PyTorch's allocator as programs do, and overruns its tensors: guarded.py SCENARIO CUBIN"""

import ctypes
import functools
import os
import sys
import threading
import time
from ctypes import byref, c_long, c_void_p

from simulated import torch

INTS = {"dtype": torch.int32, "device": "cuda"}
cuda = ctypes.CDLL("libcuda.so.1")


@functools.cache
def kernels():
    """Loading waits for every stream, so it must come before one is stalled."""
    module, at_once, later = c_void_p(), c_void_p(), c_void_p()
    cuda.cuModuleLoad(byref(module), sys.argv[2].encode())
    cuda.cuModuleGetFunction(byref(at_once), module, b"_Z5storePil")
    cuda.cuModuleGetFunction(byref(later), module, b"_Z11store_afterPili")
    return at_once, later


def store(address, index, stream=None, milliseconds=0):
    kernel = kernels()[milliseconds != 0]
    values = c_void_p(address), c_long(index), c_long(milliseconds)
    arguments = (c_void_p * 3)(*map(ctypes.addressof, values))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)


def store_unseen(tensor, index, stream):
    """No argument leads into the tensor."""
    store(0, tensor.data_ptr() // 4 + index, stream)


def new_stream():
    stream = c_void_p()
    cuda.cuStreamCreate(byref(stream), 1)
    return stream


def stall(stream):
    """Stops the stream until the result's value is set to 1."""
    kernels()
    word = c_void_p()
    cuda.cuMemAllocHost_v2(byref(word), c_long(4))
    gate = ctypes.c_int.from_address(word.value)
    gate.value = 0
    assert cuda.cuStreamWaitValue32_v2(stream, word, 1, 0) == 0
    return gate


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


def side_streams():
    def free_under(stream, use):
        tensor = torch.empty(1024, device="cuda:0")
        gate = stall(stream)
        use(tensor)
        del tensor
        # Time for the guard to unmap it, if it is going to.
        for _ in range(20):
            time.sleep(0.002)
            torch.empty(1024, device="cuda:0")
        gate.value = 1
        print(cuda.cuCtxSynchronize())

    def fill(tensor):
        cuda.cuMemsetD8Async(c_void_p(tensor.data_ptr()), 0, c_long(4096), side)

    def fill_and_destroy(tensor):
        fill(tensor)
        cuda.cuStreamDestroy_v2(side)

    def read_on_peer(tensor):
        store_unseen(tensor, 0, None)
        tensor.record_stream(torch.cuda.default_stream(1))

    source = torch.empty(1024, **INTS)
    side, size = new_stream(), c_long(4096)
    free_under(side, fill)
    free_under(
        side, lambda to: cuda.cuMemcpyAsync(c_void_p(to.data_ptr()), c_void_p(source.data_ptr()), size, side)
    )
    free_under(side, lambda tensor: store(tensor.data_ptr(), 0, side))
    free_under(side, fill_and_destroy)
    first = c_void_p()
    cuda.cuCtxGetCurrent(byref(first))
    torch.cuda.set_device(1)
    torch.cuda.synchronize()
    kernels.cache_clear()
    assert cuda.cuCtxEnablePeerAccess(first, 0) == 0
    free_under(None, read_on_peer)


def stalled_stream():
    torch.empty(1, **INTS)
    side = new_stream()
    gate = stall(side)
    # More than the GPU's memory in all.
    for _ in range(6):
        torch.empty(200 << 18, **INTS)
    tell("last", torch.empty(200 << 18, **INTS))
    gate.value = 1


def overrun_on_side_stream():
    tensor = torch.empty(1000, **INTS)  # SIDE
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    gate = stall(c_void_p(side.cuda_stream))
    store_unseen(tensor, 1000, c_void_p(side.cuda_stream))
    tensor.record_stream(side)
    del tensor
    torch.cuda.current_stream().synchronize()
    gate.value = 1


def share(tensor):
    """With a process that is done with it at once."""
    counter = tensor.untyped_storage()._share_cuda_()[4:6]
    torch.UntypedStorage._release_ipc_counter_cuda(*counter)


def sharing_while_in_use():
    values = torch.zeros(1024, dtype=torch.int32).cuda()  # MOVED
    address = values.data_ptr()
    store(address, 0, new_stream(), milliseconds=300)
    share(values)
    torch.cuda.synchronize()
    print(values.cpu().sum().item())
    store(address, 0)
    print(cuda.cuCtxSynchronize())
    print(torch.cuda.memory_allocated())


def after_sharing_and_the_free():
    values = torch.zeros(1024, dtype=torch.int32).cuda()
    address = values.data_ptr()
    share(values)
    del values  # ENDED
    store(address, 0)


def sharing():
    values = torch.arange(1000, dtype=torch.int32).cuda()
    tell("before", values)
    share(values)
    tell("after", values)
    print(values.cpu().sum().item())


kept = globals()[sys.argv[1]]()
print(cuda.cuCtxSynchronize(), file=sys.stderr)
sys.stdout.flush()
