"""Runs out of memory in the way that its argument names. Sizes are in hundredths of the GPU."""

import ctypes
import os
import sys

from simulated import torch

UNIT = torch.cuda.mem_get_info()[1] // 100 // 4096 * 4096
BYTES = {"dtype": torch.uint8, "device": "cuda"}


class Layer(torch.nn.Module):
    def forward(self, x):
        return torch.sigmoid(x)  # LAYER


def model_of(layers):
    return torch.nn.Sequential(*[Layer() for _ in range(layers)])


def batch_of(units):
    return torch.empty(units * UNIT // 4, device="cuda", requires_grad=True)


def pile_up():
    scratch = torch.empty(50 * UNIT, **BYTES)  # GONE
    del scratch
    crumb = torch.empty(1000, **BYTES)  # CRUMB
    history = []
    for _ in range(60):
        history.append(torch.empty(UNIT, **BYTES))  # PILE
    return crumb, torch.empty(50 * UNIT, **BYTES)  # SPARE


def kept_graphs():
    model, outputs = model_of(8), []
    for _ in range(100):
        batch = batch_of(1)
        outputs.append(model(batch))  # KEPT


def wrapped_pile():
    batch, outputs = torch.empty(UNIT // 4, device="cuda"), []
    for _ in range(200):
        outputs.append(torch.nn.functional.relu(batch))  # WRAPPED


def kept_results():
    model, batch, outputs = model_of(3), torch.empty(UNIT // 4, device="cuda"), []
    with torch.no_grad():
        for _ in range(200):
            outputs.append(model(batch))


def deep_model():
    model_of(200)(batch_of(1))


def large_weights():
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = torch.empty(3 * UNIT, **BYTES)  # WEIGHTS
            self.second = torch.empty(UNIT, **BYTES)

    return [Block() for _ in range(40)]


def large_request():
    held = torch.empty(30 * UNIT, **BYTES)  # HELD
    return held, torch.empty(80 * UNIT, **BYTES)  # LARGE


def fragmented():
    torch.empty(60 * UNIT, **BYTES)
    small = torch.empty(5 * UNIT, **BYTES)  # PINS
    return small, torch.empty(70 * UNIT, **BYTES)


def limited():
    torch.cuda.set_per_process_memory_fraction(0.2)
    held = torch.empty(15 * UNIT, **BYTES)
    return held, torch.empty(10 * UNIT, **BYTES)  # LIMITED


def limited_pile():
    torch.cuda.set_per_process_memory_fraction(0.2)
    return [torch.empty(UNIT, **BYTES) for _ in range(30)]


def cache_starves_another():
    torch.empty(80 * UNIT, **BYTES)
    size = ctypes.c_size_t(40 * UNIT)
    sys.exit(ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), size))


def beside_another_process():
    # The simulator has one process, so memory that is never mapped stands for the other's.
    properties = (ctypes.c_int * 8)(1, 0, 1, 0)
    size = ctypes.c_size_t(int(os.environ["OTHER_PROCESS_MIB"]) << 20)
    ctypes.CDLL("libcuda.so.1").cuMemCreate(ctypes.byref(ctypes.c_long()), size, properties, ctypes.c_long(0))
    torch.empty(30 * UNIT, **BYTES)


def beside_a_preallocation():
    framework = ctypes.CDLL(os.environ["FRAMEWORK"])
    framework.start(ctypes.c_size_t(75 * UNIT))  # STARTS
    torch.empty(30 * UNIT, **BYTES)


def retried():
    torch.empty(60 * UNIT, **BYTES)
    torch.empty(70 * UNIT, **BYTES)
    print("retries", torch.cuda.memory_stats()["num_alloc_retries"])


def caught():
    held = torch.empty(30 * UNIT, **BYTES)
    for units in (400, 80, 40, 90):
        try:
            print(torch.empty(units * UNIT, **BYTES).shape == held.shape)
        except torch.cuda.OutOfMemoryError:
            print("no room for", units)


def caught_and_went_on():
    held = torch.empty(30 * UNIT, **BYTES)
    try:
        torch.empty(80 * UNIT, **BYTES)
    except torch.cuda.OutOfMemoryError:
        print("skipped")
    return held, torch.empty(20 * UNIT, **BYTES)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
