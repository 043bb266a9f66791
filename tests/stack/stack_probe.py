"""Calls the probe library from any Python version that is under test."""

import collections
import ctypes
import os

Frame = collections.namedtuple("Frame", "owner function file line module offset build_id")

library = ctypes.CDLL(os.environ["STACK_PROBE"])
library.probe_describe.restype = ctypes.c_char_p
capture = library.probe_capture


def frames(stack):
    lines = os.fsdecode(library.probe_describe(stack)).splitlines()
    return [Frame(*line.split("\t")) for line in lines]


def python_frames(stack):
    return [(frame.function, frame.file, int(frame.line)) for frame in frames(stack) if not frame.module]


def real_frames(frame):
    """What the interpreter itself says, from a frame outwards."""
    found = []
    while frame:
        found.append((frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return found
