"""Mistakes around a PyTorch graph capture. The arguments name those to make."""

import gc
import sys
import threading

import torch

values = torch.ones(1024, device="cuda")
values.add_(1)


def escaped_launch():
    with torch.cuda.graph(torch.cuda.CUDAGraph()):  # ESCAPED BEGIN
        values.add_(1)
        with torch.cuda.stream(torch.cuda.default_stream()):
            values.add_(2)  # ESCAPED


def old_graph():
    """A graph with memory of its own, which only the garbage collector can free."""
    cycle = [torch.cuda.CUDAGraph()]
    cycle.append(cycle)
    with torch.cuda.graph(cycle[0]):
        values.add_(values * 2)
    cycle[0].replay()


def garbage_collector():
    gc.disable()
    old_graph()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):  # COLLECTED BEGIN
        values.add_(1)
        gc.collect()  # COLLECTED
        values.add_(1)


def pin_a_batch():
    torch.ones(1 << 20).pin_memory()  # PINNED


def other_thread():
    loader = threading.Thread(target=pin_a_batch)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):  # PINNED BEGIN
        values.add_(1)
        loader.start()
        loader.join()


for name in sys.argv[1:]:
    try:
        globals()[name]()
        print(name, "passed", flush=True)
    except RuntimeError:
        print(name, "failed", flush=True)
