"""The cost of capture() under Python frames. Set STACK_PROBE to an optimised probe/libstack_probe.so."""

import ctypes
import sys

from stack_probe import library

library.probe_time.restype = ctypes.c_double


def under(frames):
    return under(frames - 1) if frames > 1 else min(library.probe_time(20000) for _ in range(15))


costs = ", ".join(f"{frames} frames {under(frames):.0f} ns" for frames in (1, 30, 100))
print(f"Python {sys.version.split()[0]}: {costs}")
