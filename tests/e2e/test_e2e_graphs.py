"""A fault in a replay names the node, and the program's view of its graph does not change."""

import pytest
from e2e_harness import RUNTIMES, says


def node_and_replay(finding):
    return finding["configuration"]["node"], finding["configuration"]["replay"]


@pytest.mark.parametrize("attribution", ["auto", "markers", "sync"])
@pytest.mark.parametrize("program", RUNTIMES)
def test_one_node_among_a_thousand(run, program, attribution):
    result = run("captured_node_faults", program=program, CUDATRACE_ATTRIBUTION=attribution)
    finding = result.exact_fault()
    assert finding["kernel"] == "store(int*, long)"
    assert node_and_replay(finding) == (500, 1)
    assert result.relates(finding, "REPLAY")


def test_graph_holds_a_freed_address(run):
    result = run("later_replay_uses_freed_memory")
    finding = result.exact_fault()
    assert node_and_replay(finding) == (2, 5)
    assert result.relates(finding, "RELATED")
    says(finding, "graph", "freed")


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario",
    [
        "added_node_faults",
        "cloned_graph_faults",
        "child_graph_faults",
        "other_branch_has_finished",
        "joining_node_faults",
        "disabled_node_is_skipped",
        "launch_after_replay_faults",
    ],
)
def test_exact(run, scenario, program):
    run(scenario, program=program).exact_fault()


def test_free_is_not_blamed_when_the_address_is_live_again(run):
    finding = run("freed_address_is_allocated_again").exact_fault()
    assert "freed" not in finding["summary"]
    says(finding, "allocated again")


def test_update_brings_the_new_capture(run):
    assert node_and_replay(run("exec_update_brings_fault").exact_fault()) == (2, 2)


@pytest.mark.parametrize("scenario, replay", [("exec_edit_brings_fault", 3), ("node_edit_brings_fault", 1)])
def test_edit_is_shown_with_its_arguments(run, scenario, replay):
    result = run(scenario)
    finding = result.exact_fault()
    assert node_and_replay(finding) == (2, replay)
    assert result.relates(finding, "RELATED")
    says(finding, str(1 << 42))


def test_busy_branches_give_suspects(run):
    result = run("other_branch_is_busy")
    finding = result.only("gpu-fault")
    assert finding["certainty"] == "suspects"
    assert result.suspects(finding, "CAUSE")
    assert result.suspects(finding, "BYSTANDER")
    assert len(finding["suspects"]) == 2


def test_graph_that_cannot_be_instrumented_gives_suspects(run):
    assert run("graph_with_allocation_faults").honest_fault()["certainty"] == "suspects"


@pytest.mark.parametrize("program", RUNTIMES)
def test_program_sees_its_own_graph(run, program, mode):
    result = run("healthy_graph_edits", program=program, CUDATRACE_ATTRIBUTION=mode)
    result.assert_healthy()
    for line in ["nodes -> 5", "edges -> 4", "enabled -> 0", "read_int(total) -> 1054"]:
        assert line in result.stdout.splitlines()


@pytest.mark.parametrize(
    "scenario, last_line",
    [
        ("healthy_refused_update", "cudaDeviceSynchronize() -> 0"),
        ("healthy_child_graph_edit", "read_int(out) -> 1"),
        ("healthy_instantiation_during_handshake", "flags[1] -> 42"),
    ],
)
def test_healthy(run, scenario, last_line):
    result = run(scenario)
    result.assert_healthy()
    assert result.stdout.splitlines()[-1] == last_line
