"""On a GPU, each rejected call is told by its value and its rule."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from gpu_needs import needs_gpu
from gpu_runs import has_marked_line, run
from nvcc import compile_program
from refusals import CASES, build_program, by_case

pytestmark = needs_gpu

REPORTED = Path(__file__).with_name("faulty") / "reported_mistakes.cu"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rejected")
    return {runtime: build_program(folder / runtime, runtime) for runtime in ("shared", "static")}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    program = tmp_path_factory.mktemp("reported") / "program"
    return compile_program(REPORTED, program, "-g", "-arch=native", "-cudart", "shared", "-lcuda")


@pytest.mark.parametrize(("runtime", "followed"), [("shared", True), ("static", True), ("static", False)])
def test_every_rule_in_one_process(programs, runtime, followed, build, tmp_path):
    settings = {"CUDATRACE_STATIC_RUNTIME": int(followed)}
    plain = run([programs[runtime]], tmp_path / "plain")
    traced = run([programs[runtime]], tmp_path / "traced", build / "lib/libcudatrace.so", settings)
    assert (traced.status, traced.stdout) == (plain.status, plain.stdout)
    told = by_case(traced.stderr)
    assert told.keys() == CASES.keys()
    for case in CASES.values():
        if case.runs == "alone" or (case.runs == "shared" and not followed):
            continue
        assert f"error {case.id}:" in told[case.name], case.name
        assert "Check the arguments" not in told[case.name], case.name
        assert not followed or case.is_said_in(told[case.name]), told[case.name]


@pytest.mark.parametrize("name", [case.name for case in CASES.values() if case.runs == "alone"])
def test_an_answer_that_ends_the_program(programs, name, build, tmp_path):
    [finding] = run(
        [programs["shared"], name], tmp_path / "run", build / "lib/libcudatrace.so"
    ).standing_alarms
    assert CASES[name].is_said_in(finding["summary"])


@pytest.mark.parametrize(
    ("mistake", "finding_id", "pattern"),
    [
        ("host_register", "stale-error", r"cudaHostRegister left behind.*libcudart.so.*pinned already"),
        ("zero_grid", "bad-launch", r"combine did not run.*grid.x = 0.*Skip the launch"),
        ("too_many_threads", "bad-launch", r"combine .* 40x32x1, but the limit is 1,024"),
        ("grid_limit_ignored", "bad-launch", r"combine did not run.*grid.z = 65,536"),
        ("no_context_on_thread", "no-context", r"thread \d+ has no current.*made on thread \d+.*goroutine"),
    ],
)
def test_reported_mistake(reported, mistake, finding_id, pattern, build, tmp_path):
    libraries = subprocess.check_output(["ldd", reported], text=True)
    other_runtime = shutil.copy(re.search(r"=> (\S*libcudart\S*)", libraries)[1], tmp_path / "other.so")
    traced = run([reported, mistake, other_runtime], tmp_path / "run", build / "lib/libcudatrace.so")
    [finding] = [each for each in traced.standing_alarms if each["id"] == finding_id]
    words = [finding["summary"], finding["fix"], *(row["text"] for row in finding.get("details", []))]
    assert re.search(pattern, " ".join(words))
    assert has_marked_line(finding["stack"], REPORTED, mistake)
