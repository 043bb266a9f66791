"""On a GPU, the guard shows a native program's silent bugs, and leaves a correct one as it is."""

from pathlib import Path

import pytest
from gpu_needs import needs_gpu
from gpu_runs import has_marked_line, run
from gpu_turn import gpu_turn
from nvcc import compile_program
from refusals import build_program

pytestmark = needs_gpu

HEALTHY = Path(__file__).with_name("healthy") / "guarded_native.cu"
FAULTY = Path(__file__).with_name("faulty") / "silent_bugs.cu"
GUARD = {"CUDATRACE_GUARD": 1}


@pytest.fixture(scope="module", params=["static", "shared"])
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    flags = ["-g", "-arch=native", "-cudart", request.param, "-lcuda"]
    return {source: compile_program(source, folder / source.stem, *flags) for source in (HEALTHY, FAULTY)}


def test_a_correct_program_does_not_change(built, build, tmp_path):
    plain = run([built[HEALTHY]], tmp_path / "plain")
    traced = run([built[HEALTHY]], tmp_path / "traced", build / "lib/libcudatrace.so", GUARD)
    assert "flags[1] -> 1" in plain.stdout
    assert (traced.status, traced.stdout) == (plain.status, plain.stdout)
    (said,) = (line for line in traced.stderr.splitlines() if "cudatrace" in line)
    assert "is being shared" in said


def test_refused_calls_get_the_same_errors(build, tmp_path):
    program = build_program(tmp_path / "program", "static")
    plain = run([program], tmp_path / "plain")
    with gpu_turn():
        traced = run([program], tmp_path / "traced", build / "lib/libcudatrace.so", GUARD)
    assert traced.stdout == plain.stdout


@pytest.mark.parametrize(
    ("bug", "finding_id"), [("read", "gpu-fault"), ("slack", "overrun"), ("stale", "gpu-fault")]
)
def test_a_silent_bug_shows(built, bug, finding_id, build, tmp_path):
    with gpu_turn():
        traced = run([built[FAULTY], bug], tmp_path / "traced", build / "lib/libcudatrace.so", GUARD)
    (finding,) = traced.standing_alarms
    assert finding["id"] == finding_id
    assert has_marked_line(finding["stack"], FAULTY, bug.upper()), traced.stderr
    assert any(has_marked_line(each["stack"], FAULTY, "MADE") for each in finding["related"]), traced.stderr
