"""A hook on one of PyTorch's functions reaches the function that its caller would have reached."""

import sys

import pytest
from e2e_harness import ON_GPU, unsanitized

PRELUDE = """
import _ctypes, ctypes, sys
if sys.argv[1] == "with CUDA":
    ctypes.CDLL("libcuda.so.1").cuInit(0)
def load(name, mode=ctypes.RTLD_LOCAL):
    return ctypes.CDLL(f"{sys.argv[2]}/libstand_in_{name}.so", mode)
"""


def output_of(*names):
    return "".join(f"{name} got 0x1000 512 3 4 1:0\nthrown by {name}\n" for name in names)


@pytest.fixture(params=["with CUDA", "without CUDA"])
def run(request, runner):
    def run(script):
        folder = runner.build / "tests/pytorch"
        result = runner.command([sys.executable, "-c", PRELUDE + script, request.param, folder])
        assert (result.status, result.stderr) == (0, "")
        assert bool(result.logs) == (request.param == "with CUDA")
        return result.stdout

    return run


def test_each_of_two_local_copies_gets_its_own_calls_and_exceptions(run):
    script = "one, two = load('one'), load('two')\nfor each in one, two, one: each.use_allocator()"
    assert run(script) == output_of("one", "two", "one")


def test_a_global_copy_comes_first(run):
    assert run("load('one', ctypes.RTLD_GLOBAL); load('two').use_allocator()") == output_of("one")


def test_a_copy_can_take_the_place_of_an_unloaded_one(run):
    script = (
        "one = load('one'); one.use_allocator(); _ctypes.dlclose(one._handle); load('two').use_allocator()"
    )
    assert run(script) == output_of("one", "two")


def test_a_probe_for_pytorch_does_not_find_the_hook(run):
    symbol = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
    assert run(f"print(hasattr(ctypes.CDLL(None), '{symbol}'))") == "False\n"


@unsanitized
def test_memory_stays_flat_over_millions_of_tensors(run):
    script = """
one = load('one')
def resident_after(tensors):
    one.churn(ctypes.c_long(tensors))
    return int(open('/proc/self/statm').read().split()[1]) * 4096
warm = resident_after(100_000)
print(resident_after(2_000_000) - warm < 1 << 20)
"""
    assert run(script) == "True\n"


def test_a_static_copy_is_left_alone(runner):
    result = runner.command([runner.build / "tests/pytorch/stand_in_static"])
    assert (result.stdout, result.stderr, result.logs) == (output_of("static"), "", [])


def test_the_profiler_still_hears_of_each_tensor(run_torch, pytorch):
    if "oldest" in str(pytorch) and not ON_GPU:
        pytest.skip("its profiler crashes on the simulated driver, with or without the preload")
    result = run_torch("profiled.py")
    assert result.stdout == "[4096, -4096]\n"
    result.assert_healthy()
