"""What following one tensor costs, from its allocation to its free. Run it under an optimised preload:

LD_LIBRARY_PATH=build/sim LD_PRELOAD=build/lib/libcudatrace.so python3 tests/pytorch/tensor_bench.py build
"""

import ctypes
import sys
import time

TENSORS = 20_000

ctypes.CDLL("libcuda.so.1").cuInit(0)
pytorch = ctypes.CDLL(f"{sys.argv[1]}/tests/pytorch/libstand_in_one.so")


def under(frames):
    if frames > 1:
        return under(frames - 1)
    start = time.perf_counter_ns()
    pytorch.churn(ctypes.c_long(TENSORS))
    return (time.perf_counter_ns() - start) / TENSORS


for frames in (1, 15, 30):
    print(f"under {frames} Python frames: {min(under(frames) for _ in range(50)):.0f} ns")
