"""Fails when the installed CUDA headers hold something that cudatrace's tables lack."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NEWEST = re.search(r"\.deps/headers-[^\"]+", (ROOT / "cmake/dependencies.cmake").read_text())[0]

# Every error number whose meaning has been weighed against shim/driver/errors.cpp and the diagnoses.
WEIGHED = """0-10 12-13 16-28 31-32 34-37 43-47 49 52-53 65-69 98 100-103 127 200-202 205-227 300-304
400-402 500 600 700-705 708-721 800-812 900-919 999 10000"""

# Calls that take a stream, and yet queue nothing that could fault or hold the stream up.
NO_WORK = r"""cuStream(Get|Set|Copy|Is|Query|Update|Attach).* | cuMem(Prefetch|Discard|MapArray).*
| cuGraphUpload | cuSignalExternalSemaphoresAsync
| cuGraphics(Map|Unmap)Resources | cuGL(Map|Unmap)BufferObjectAsync"""


@pytest.fixture(params=[NEWEST, ".deps/cuda/include"], ids=["newest", "toolkit"])
def headers(request):
    return "".join((ROOT / request.param / name).read_text() for name in ("cuda.h", "driver_types.h"))


def source(pattern):
    return "".join(path.read_text() for path in ROOT.glob(pattern))


def errors(headers):
    """The number and the description of each."""
    pattern = r"/\*\*((?:(?!\*/).)*)\*/\s*(?:CUDA_ERROR_|cudaError)\w+\s*=\s*(\d+)"
    found = [(int(code), re.sub(r"[\s*]+", " ", text)) for text, code in re.findall(pattern, headers, re.S)]
    assert len(found) > 200
    return found


def calls(headers):
    found = re.findall(r"CUresult CUDAAPI (cu[A-Za-z0-9]+)\w*\(([^;]*)\);", headers)
    assert len(found) > 400
    return found


def unhooked(names):
    """Those that are in no group with a hook."""
    hooks = set(re.findall(r"view::(\w+)", source("shim/interpose/hooks_*.cpp")))
    views = runpy.run_path(ROOT / "scripts/call_views.py")["VIEWS"]
    patterns = [pattern for view in views for group, pattern in view.groups.items() if group in hooks]
    return {name for name in names if not re.fullmatch("|".join(patterns), name)}


def test_every_error_has_been_weighed(headers):
    spans = [[int(end) for end in span.split("-")] for span in WEIGHED.split()]
    weighed = {code for span in spans for code in range(span[0], span[-1] + 1)}
    assert {code for code, _ in errors(headers)} - weighed == set()


def test_errors_that_end_the_process_are_faults(headers):
    fatal = {code for code, text in errors(headers) if "terminated and relaunched" in text}
    faults = {int(code) for code in re.findall(r"\{(\d+), Blame::", source("shim/driver/errors.cpp"))}
    assert 700 in fatal and fatal - faults == set()


def test_every_target_is_known(headers):
    targets = set(re.findall(r"CU_TARGET_COMPUTE_(\d+) +=", headers))
    known = set(re.findall(r"\{(\d+), \d+, \d+", source("shim/image/target.cpp")))
    assert "90" in targets and targets - known == set()


def test_the_release_is_known(headers):
    version = re.search(r"#define CUDA_VERSION (\d+)", headers)[1]
    assert f"{{{version}, {{" in source("shim/image/releases.cpp")


def test_every_call_that_begins_or_ends_a_capture_has_a_hook(headers):
    names = {name for name, _ in calls(headers) if re.search(r"(Begin|End).*[Cc]apture", name)}
    assert "cuStreamBeginCapture" in names and unhooked(names) == set()


def test_every_call_that_takes_a_stream_is_followed_or_queues_no_work(headers):
    names = {name for name, parameters in calls(headers) if re.search(r"CUstream +\w", parameters)}
    assert {name for name in unhooked(names) if not re.fullmatch(NO_WORK, name, re.X)} == set()


def test_every_call_has_a_wrapper(headers, build):
    library = (build / "lib/libcudatrace.so").read_bytes()
    assert {name for name, _ in calls(headers) if name.encode() + b"\0" not in library} == set()
