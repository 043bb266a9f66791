"""What the driver tells after a fault reaches the finding, in every attribution mode."""

import pytest
from e2e_harness import RUNTIMES, says, sim_only

modes = pytest.mark.parametrize("attribution", ["auto", "markers", "sync", "off"])


@modes
@pytest.mark.parametrize("program", RUNTIMES)
def test_a_wild_store_gives_its_page(run, program, attribution):
    finding = run("late_fault", program=program, CUDATRACE_ATTRIBUTION=attribution).only("gpu-fault")
    assert finding["access"]["kind"] == "write"
    says(finding, r"\bwrote\b|\bwrite\b")


@modes
def test_an_assertion_gives_its_text_and_is_still_printed(run, attribution):
    result = run("assertion_noticed_by_allocation", CUDATRACE_ATTRIBUTION=attribution)
    finding = result.only("gpu-fault")
    assert finding["assertion"]["text"] == "index < size"
    assert finding["device_stack"][0]["file"].endswith("kernels.cu")
    assert "thread: [0,0,0] Assertion `index < size` failed.\n" in result.stderr


@pytest.mark.parametrize("how", ["misaligned", "misaligned in a graph"])
def test_an_instruction_picks_the_culprit_and_its_line(run, how):
    finding = run("last_store_faults", how).exact_fault()
    assert finding["kernel"] == "store_from_last_block(int*)"
    (frame,) = finding["device_stack"]
    assert frame["source"].strip() == "if (blockIdx.x == gridDim.x - 1) *out = 1;"


@sim_only
@pytest.mark.parametrize(
    ("machine", "lacking"),
    [({"CUDASIM_MODULE": "none"}, "WSL 2|not heard"), ({"CUDATRACE_EVIDENCE": 0}, "CUDATRACE_EVIDENCE")],
)
def test_without_evidence_the_launch_is_still_named(run, machine, lacking):
    finding = run("late_fault", **machine).exact_fault()
    assert "access" not in finding
    says(finding, lacking, "compute-sanitizer")
