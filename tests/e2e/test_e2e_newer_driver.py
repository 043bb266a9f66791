"""A driver's newest functions are followed, and those that cudatrace cannot know never mislead it."""

import pytest
from e2e_harness import says, sim_only

pytestmark = sim_only

LOOKUPS = ["dlsym", "dlvsym", "proc-address", "entry-point"]
UNSEEN = ["linked", "libnewer_linked_library.so", "libnewer_looked_up_library.so", "no-stub-left"]


def by_route(run, scenario, route, **settings):
    program = "newer_linked" if route == "linked" else "newer_looked_up"
    return run(scenario, route, program=program, CUDASIM_DRIVER_VERSION=19000, **settings)


@pytest.mark.parametrize("route", [*LOOKUPS, *UNSEEN, "newer-version"])
def test_the_next_launch_is_not_blamed_for_an_unknown_calls_fault(run, route):
    finding = by_route(run, "unknown_call_faults", route).only("gpu-fault")
    assert finding["certainty"] == "suspects"
    says(finding, "does not know")


@pytest.mark.parametrize("route", [*LOOKUPS, *UNSEEN])
@pytest.mark.parametrize("attribution", ["auto", "markers", "sync"])
def test_a_capture_that_an_unknown_call_began_gets_no_marker(run, route, attribution):
    result = by_route(run, "unknown_call_begins_capture", route, CUDATRACE_ATTRIBUTION=attribution)
    assert "nodes -> 2" in result.stdout
    result.assert_healthy()


@pytest.mark.parametrize("route", LOOKUPS)
@pytest.mark.parametrize("scenario", ["unknown_calls_only_looked_up", "unknown_call_has_finished"])
def test_unknown_functions_that_cannot_be_the_cause_leave_no_doubt(run, scenario, route):
    by_route(run, scenario, route).exact_fault()


def test_a_recaptured_graph_blames_the_line_of_the_recapture(run):
    result = run("recapture_then_fault", program="newer_looked_up")
    assert result.stdout.count("nodes -> 2") == 2
    result.exact_fault()


def test_a_capture_to_graphics_gets_no_marker_and_may_run_at_any_time(run):
    result = run("capture_to_graphics", program="newer_looked_up")
    assert "cuStreamEndCaptureToCig(gpu.stream) -> 0" in result.stdout
    assert result.honest_fault()["certainty"] == "suspects"


def test_a_copy_with_attributes_is_followed(run):
    says(run("copy_with_attributes_faults", program="newer_looked_up").exact_fault(), "1234 bytes|1.2. KiB")


@pytest.mark.parametrize("mig, start", [(0, "GPU-10101010-"), (1, "MIG-a0a0a0a0-")])
def test_a_uuid_is_spelt_as_nvml_spells_it(run, mig, start):
    result = run("recapture_then_fault", program="newer_looked_up", CUDASIM_MIG=mig)
    assert result.records("device")[0]["uuid"].startswith(start)
