"""`cudatrace run` names the lines that launched what a killed program had in flight."""

import re
import shutil
import signal
import subprocess

import pytest
from e2e_harness import HERE, unsanitized
from nvcc import compile_program

pytestmark = unsanitized

SIM = HERE.parent / "sim"
# Optimised, the launch of `spin` goes through nvcc's wrapper in another file; `noop`'s wrapper is inlined.
PROGRAM = """\
#include <csignal>
#include "kernels.cuh"
namespace own { __global__ void noop() {} }
int main() {
  cudaFuncAttributes loaded;
  cudaFuncGetAttributes(&loaded, own::noop);
  spin<<<1, 1>>>(3000);
  own::noop<<<1, 1>>>();
  raise(SIGKILL);
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("killed") / "killed.cu"
    source.write_text(PROGRAM)
    flags = ["-O2", "-g", "-arch=sm_90", "-cudart", "shared", "-Xlinker", "--build-id", f"-I{SIM}"]
    return compile_program(source, source.with_suffix(""), str(SIM / "kernels.cu"), *flags)


def places(report):
    return re.findall(r"launch #\d (?:spin|noop) on GPU 0, default stream, from (.+)", report)


def test_work_in_flight_has_its_source_lines(run, program):
    assert run.cudatrace("run", "--out", "out", "--", program)[0] == -signal.SIGKILL
    assert places((run.folder / "out/report.md").read_text()) == ["killed.cu:7", "killed.cu:8"]


def test_a_program_that_is_gone_gets_them_from_a_debug_folder(run, program):
    shutil.copy(program, run.folder)
    run.cudatrace("run", "--out", "out", "--", "./killed")
    (run.folder / "killed").unlink()
    assert [place.split("+")[0] for place in places(run.cudatrace("report", "out")[1])] == ["killed"] * 2
    _, report, stderr = run.cudatrace("report", "out", "--debug-dir", program.parent)
    assert (places(report), stderr) == (["killed.cu:7", "killed.cu:8"], "")


def test_a_stripped_program_is_not_given_the_lines_of_nvcc_s_stubs(run, program):
    subprocess.run(["strip", "-o", run.folder / "killed", program], check=True)
    run.cudatrace("run", "--out", "out", "--", "./killed")
    report = run.cudatrace("report", "out", "--debug-dir", program.parent)[1]
    assert [place.split("+")[0] for place in places(report)] == ["killed"] * 2
