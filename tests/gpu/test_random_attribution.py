"""Random programs with one planted fault never get a wrong `exact`, and never lose the culprit."""

import pytest
from gpu_needs import needs_gpu
from random_faults import RandomPrograms, problem_with


def simulation_in(build):
    if not (build / "sim").is_dir():
        pytest.skip("an installed tree has no simulated driver")
    return build / "sim"


@pytest.mark.parametrize("machine", ["simulated", pytest.param("gpu", marks=needs_gpu)])
@pytest.mark.parametrize("attribution", ["auto", "markers"])
def test_random_programs(machine, attribution, build, tmp_path):
    simulation = simulation_in(build) if machine == "simulated" else None
    programs = RandomPrograms(build / "lib/libcudatrace.so", tmp_path, simulation, attribution)
    outcomes = programs.try_seeds(range(1, 201))
    assert not [outcome.seed for outcome in outcomes if outcome.problem]

    # Always answering with a list would pass so far. Where nothing can overlap, there is no excuse for one.
    serial = {"threads": 1, "streams": 1, "branches": 0, "dependent": 0}
    simple = [outcome for outcome in outcomes if serial.items() <= outcome.planted.items()]
    assert simple and not [outcome.seed for outcome in simple if not outcome.exact]


def test_the_runs_stop_when_the_gpu_has_gone(build, tmp_path):
    programs = RandomPrograms(build / "lib/libcudatrace.so", tmp_path, simulation_in(build))
    programs.env["CUDASIM_INIT_ERROR"] = 100
    outcomes = programs.try_seeds(range(1, 10 * programs.jobs))
    assert 1 <= len(outcomes) <= programs.jobs
    assert all("without the preload" in outcome.problem for outcome in outcomes)


INNOCENT, CULPRIT = {"kernel": "void store_after<Eager>()"}, {"kernel": "void store_after<Planted>()"}


@pytest.mark.parametrize(
    ("finding", "problem"),
    [
        ({"certainty": "exact", **INNOCENT}, "wrong exact: void store_after<Eager>"),
        ({"certainty": "exact", **CULPRIT, "configuration": {"replay": 6}}, "wrong exact: replay 6"),
        ({"certainty": "exact", **CULPRIT, "stack": []}, "wrong exact: the stack"),
        ({"certainty": "suspects", "suspects": [INNOCENT]}, "not a suspect"),
        ({"id": "api-error"}, "expected one gpu-fault"),
    ],
)
def test_the_judge_rejects_wrong_answers(finding, problem):
    assert problem in problem_with([{"id": "gpu-fault", **finding}], {"replay": 0})
