"""Interpreters whose frames cannot be read, and packages that are known only by their Python frames."""

import sys

import pytest
from e2e_harness import says, sim_only, unsanitized

pytestmark = sim_only


@pytest.mark.parametrize("version", ["3.99.0", "3.15.0b2", "3.7.16"])
def test_a_finding_names_the_python_whose_frames_it_lacks(run, version):
    result = run("fails_in_other_python", f"{version} (main)", program="other_python")
    says(result.only("bad-device"), f"Python frames are missing.* CPython {version},")
    assert "Python frames are missing" in result.stderr


def test_an_interpreter_that_exports_nothing_is_noticed_too(run):
    result = run("fails_in_other_python", "3.12.1", program="hidden_python")
    says(result.only("bad-device"), "Python frames are missing")


LOADER = """
import ctypes
def load():
    cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
    cuda.cuCtxSetCurrent(handle)
    print(cuda.cuModuleLoadData(ctypes.byref(handle), b".version 9.5\\n.target sm_80\\n.entry k() { ret; }"))
"""


@unsanitized
def test_code_that_numba_loads_is_numbas_and_the_line_is_the_users(run, tmp_path):
    package = tmp_path / "anywhere/numba_cuda/numba/cuda"
    package.mkdir(parents=True)
    (package / "cudadrv.py").write_text(LOADER)
    (tmp_path / "train.py").write_text("import cudadrv\ncudadrv.load()\nraise SystemExit(1)\n")
    result = run.command([sys.executable, "train.py"], PYTHONPATH=package)
    finding = result.only("ptx-too-new")
    says(
        finding, "code that Numba compiled", "from CUDA 13.5", "driver 620", "NVVM and nvJitLink of CUDA 13.0"
    )
    assert "Python frames are missing" not in result.stderr
    assert [frame["line"] for frame in finding["stack"] if frame.get("own")] == [2]
