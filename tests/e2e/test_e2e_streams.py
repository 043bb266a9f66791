"""With several streams, a finding is exact only where their ordering proves it."""

import pytest
from e2e_harness import RUNTIMES, sim_only


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario",
    [
        "other_stream_has_finished",
        "other_streams_wait_for_events",
        "blocking_stream_waits_for_default",
        "default_waits_for_blocking_stream",
        "stream_destroyed_before_fault",
        "thread_ended_before_fault",
    ],
)
@pytest.mark.parametrize("attribution", ["auto", "markers"])
def test_idle_and_blocked_streams_are_cleared(run, scenario, program, attribution):
    run(scenario, program=program, CUDATRACE_ATTRIBUTION=attribution).exact_fault()


@pytest.mark.parametrize(
    ("scenario", "counts"),
    [
        ("two_busy_streams", {2, 3}),  # its first kernel, unless the watchdog saw that finish in time
        ("event_was_recorded_before_the_fault", {2}),
        ("non_blocking_stream_passes_default", {2}),
        ("per_thread_streams_are_distinct", {2}),
    ],
)
def test_busy_streams_give_suspects(run, scenario, counts):
    result = run(scenario)
    finding = result.only("gpu-fault")
    assert finding["certainty"] == "suspects"
    assert result.suspects(finding, "CAUSE")
    assert result.suspects(finding, "BYSTANDER")
    assert {each["device"] for each in finding["suspects"]} == {0}
    assert len(finding["suspects"]) in counts
    assert len(finding["suspects"]) == 2 or "the first 2 may have been running" in result.stderr


def test_per_thread_default_stream_waits_for_no_other(run):
    result = run("blocking_stream_waits_for_default", program="per_thread")
    result.honest_fault()


@pytest.mark.parametrize("attribution", ["auto", "markers", "sync"])
@pytest.mark.parametrize("repeat", range(3))
def test_threads_that_share_a_stream(run, attribution, repeat):
    run("threads_share_a_stream", CUDATRACE_ATTRIBUTION=attribution).honest_fault()


@sim_only
def test_another_gpu_is_no_suspect(run):
    finding = run("other_gpu_is_busy", CUDASIM_GPUS="9.0,9.0").exact_fault()
    assert finding["configuration"]["device"] == 1
