"""On a GPU, code that others wrote gives the same results under the preload, and raises no alarm."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gpu_needs import PYTHON, needs_gpu, require_packages
from gpu_runs import run
from gpu_turn import gpu_turn
from nvcc import compile_program

pytestmark = needs_gpu

HEALTHY = Path(__file__).with_name("healthy")
# The slowest come first, for parallel runs.
PACKAGES_OF_PROGRAM = {
    "compiled_training": ["torch", "triton"],
    "language_models": ["torch", "transformers"],
    "vision_models": ["torch", "timm"],
    "jax_training": ["jax"],
    "torch_libraries": ["torch"],
    "torch_allocator": ["torch"],
    "cupy_allocator": ["cupy"],
    "cupy_libraries": ["cupy"],
    "triton_autotuning": ["torch", "triton"],
}
# Modules of numba-cuda's own tests that make no failing CUDA call on purpose.
NUMBA_TESTS = [
    "cudadrv.test_events cudadrv.test_streams cudadrv.test_host_alloc cudadrv.test_pinned",
    "cudadrv.test_cuda_memory cudadrv.test_cuda_array_slicing cudadrv.test_reset_device",
    "cudapy.test_multithreads cudapy.test_matmul cudapy.test_laplace cudapy.test_constmem",
    "cudapy.test_sync cudapy.test_random cudapy.test_stream_api",
]


def plain_and_traced(command, build, folder, env=None):
    with ThreadPoolExecutor() as pool:
        plain = pool.submit(run, command, folder / "plain")
        traced = pool.submit(run, command, folder / "traced", build / "lib/libcudatrace.so", env)
    return plain.result(), traced.result()


def assert_unharmed(plain, traced, may_say=None):
    assert plain.status == 0 and plain.stdout, f"the program fails by itself:\n{plain.stderr[-3000:]}"
    assert (traced.status, traced.stdout) == (plain.status, plain.stdout), traced.stderr[-3000:]
    assert not traced.alarms, traced.stderr[-3000:]
    said = [line for line in traced.stderr.splitlines() if line.startswith("cudatrace")]
    assert not [line for line in said if not may_say or may_say not in line]
    assert traced.calls > 0


@pytest.mark.parametrize("program", PACKAGES_OF_PROGRAM)
def test_python_program(program, build, tmp_path):
    require_packages(*PACKAGES_OF_PROGRAM[program])
    assert_unharmed(*plain_and_traced([PYTHON, HEALTHY / f"{program}.py"], build, tmp_path))


@pytest.mark.parametrize("program", PACKAGES_OF_PROGRAM)
def test_python_program_under_the_guard(program, build, tmp_path):
    require_packages(*PACKAGES_OF_PROGRAM[program])
    command = [PYTHON, HEALTHY / f"{program}.py"]
    plain = run(command, tmp_path / "plain")
    # The guard turns what another release of a library gets away with into a fault.
    with gpu_turn():
        guarded = run(command, tmp_path / "traced", build / "lib/libcudatrace.so", {"CUDATRACE_GUARD": 1})
    assert_unharmed(plain, guarded, may_say="guard")


@pytest.mark.parametrize(
    ("attribution", "runtime"), [("auto", "static"), ("markers", "static"), ("sync", "shared")]
)
def test_dependent_and_cooperative_launches(attribution, runtime, build, tmp_path):
    source = HEALTHY / "special_launches.cu"
    program = compile_program(source, tmp_path / "program", "-arch=native", "-cudart", runtime)
    assert_unharmed(*plain_and_traced([program], build, tmp_path, {"CUDATRACE_ATTRIBUTION": attribution}))


def test_green_contexts_and_unusual_graphs(build, tmp_path):
    program = compile_program(
        HEALTHY / "rare_features.cu", tmp_path / "program", "-arch=native", "-rdc=true", "-lcuda"
    )
    assert_unharmed(*plain_and_traced([program], build, tmp_path))


@pytest.mark.parametrize("modules", NUMBA_TESTS, ids=lambda modules: modules.split()[0])
def test_suite_of_numba_cuda(modules, build, tmp_path):
    require_packages("numba_cuda", "filecheck", "pytest")
    names = [f"numba.cuda.tests.{module}" for module in modules.split()]
    plain, traced = plain_and_traced([PYTHON, HEALTHY / "unittest_outcomes.py", *names], build, tmp_path)
    print(plain.stdout.splitlines()[-1:])
    assert_unharmed(plain, traced)
