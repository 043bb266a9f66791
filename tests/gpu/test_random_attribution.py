"""Random programs with one planted fault never get a wrong `exact`, and never lose the culprit."""

import os

import pytest
from gpu_needs import needs_gpu
from random_faults import RandomPrograms, problem_with


@pytest.mark.parametrize("machine", ["simulated", pytest.param("gpu", marks=needs_gpu)])
def test_random_programs(machine, build, tmp_path):
    simulation = build / "sim" if machine == "simulated" else None
    if simulation and not simulation.is_dir():
        pytest.skip("an installed tree has no simulated driver")
    programs = RandomPrograms(build / "lib/libcudatrace.so", tmp_path, simulation)
    outcomes = programs.try_seeds(range(1, 201), os.cpu_count())
    assert not [outcome.seed for outcome in outcomes if outcome.problem]

    # Always answering with a list would pass so far. Where nothing can overlap, there is no excuse for one.
    serial = {"threads": 1, "streams": 1, "branches": 0, "dependent": 0}
    simple = [outcome for outcome in outcomes if serial.items() <= outcome.planted.items()]
    assert simple and not [outcome.seed for outcome in simple if not outcome.exact]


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
