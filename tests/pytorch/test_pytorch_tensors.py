"""A fault's evidence names the tensor that each pointer had at the launch."""

import json
from pathlib import Path

import pytest
from e2e_harness import lines_in, marked_lines, says

SOURCE = Path(__file__).parent / "programs/bad_addresses.py"


def place(mark):
    ((name, line),) = marked_lines(SOURCE, mark)
    return rf"{name}:{line}\b"


@pytest.fixture
def fault(run_torch, build):
    def run(scenario):
        finding = run_torch(SOURCE.name, scenario, build / "tests/pytorch/kernels.cubin").only("gpu-fault")
        assert "memory pool" not in json.dumps(finding)
        return finding

    return run


def test_an_index_leads_past_the_end_of_its_tensor(fault, pytorch):
    finding = fault("past_the_end")
    # The oldest PyTorch tells only the size to which it has rounded 4,000 bytes.
    exact = "oldest" not in str(pytorch)
    tensor = r"3\.91 KiB tensor" if exact else "tensor of at most 4 KiB"
    says(finding, f"past the end of the {tensor} made at {place('TABLE')}")
    assert ("from 0 to 999" in finding["fix"]) == exact
    assert "1,023" not in finding["fix"]


@pytest.mark.parametrize(
    "scenario, mark", [("freed_after_the_launch", "QUEUED"), ("graph_frees_its_own", "BETWEEN")]
)
def test_a_free_that_follows_the_launch_is_no_use_after_free(fault, scenario, mark):
    finding = fault(scenario)
    says(finding, f"past the end of the .*tensor.* made at {place(mark)}")
    assert "freed at" not in json.dumps(finding)


@pytest.mark.parametrize(
    "scenario, made, freed",
    [("freed_before_the_launch", "MADE", "FREED"), ("graph_outlives_its_input", "INPUT", "DROPPED")],
)
def test_a_freed_tensor_has_both_of_its_lines(fault, scenario, made, freed):
    finding = fault(scenario)
    says(finding, f"made at {place(made)} and freed at {place(freed)}", "Keep a reference")
    (free,) = [each for each in finding["related"] if each["role"] == "freed at"]
    assert lines_in(free["stack"]) & marked_lines(SOURCE, freed)
