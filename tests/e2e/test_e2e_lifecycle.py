"""The order of events: stale errors, exit, fork, variables, contexts and captures."""

import pytest
from e2e_harness import RUNTIMES, says, sim_only


def test_stale_error(run):
    result = run("stale_error")
    finding = result.caused("stale-error")
    assert result.relates(finding, "NOTICED")
    says(finding, "cudaHostUnregister")
    assert finding["module"].endswith("shared_runtime")


def test_launch_that_is_checked_after_a_wait_is_not_stale(run):
    run("bad_launch_is_checked_after_a_wait").caused("bad-launch")


@pytest.mark.parametrize("scenario", ["error_is_checked_at_once", "error_stays_on_its_thread"])
def test_error_that_is_not_stale(run, scenario):
    run(scenario).only("api-error")


@pytest.mark.parametrize("program", RUNTIMES)
def test_ignored_failure_during_exit_explains_the_next(run, program):
    result = run("device_is_restored_during_exit", program=program)
    assert "cudaGetDevice(&saved) -> 4" in result.stdout
    says(result.caused("after-shutdown"), "cudaGetDevice|cuCtxGetDevice")
    assert result.logs[0][-1]["type"] == "summary"


@sim_only
@pytest.mark.parametrize("program", RUNTIMES)
def test_free_during_exit(run, program):
    run("memory_is_freed_during_exit", program=program).caused("after-shutdown", None)


@pytest.mark.parametrize("program", RUNTIMES)
def test_fork_after_init(run, program):
    result = run("fork_after_init", program=program)
    finding = result.caused("fork-after-init")
    assert result.relates(finding, "NOTICED")
    assert len(result.logs) == 2


@pytest.mark.parametrize("program", RUNTIMES)
def test_variable_set_too_late(run, program):
    finding = run("visible_devices_set_too_late", program=program).caused("env-after-init", "warning")
    says(finding, "CUDA_VISIBLE_DEVICES")


def test_each_late_variable_is_named_beside_a_fault(run):
    fault, order, blocking = run("settings_change_before_a_fault").alarms
    assert [fault["id"], order["id"], blocking["id"]] == ["gpu-fault", "env-after-init", "env-after-init"]
    says(order, "CUDA_DEVICE_ORDER")
    says(blocking, "CUDA_LAUNCH_BLOCKING")


def test_failure_after_a_broken_capture_points_back_at_it(run):
    result = run("broken_capture_is_instantiated")
    broken, later = result.alarms
    assert broken["id"] == "capture-broken"
    assert result.relates(later, "CAUSE")


def test_thread_without_context(run):
    says(run("thread_without_context", program="driver_api").caused("no-context"), "thread", "201")


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario, pattern",
    [
        ("other_thread_breaks_capture", "another thread"),
        ("synchronize_breaks_capture", "StreamSynchronize"),
        ("default_stream_breaks_capture", "default stream"),
        ("event_query_breaks_capture", "EventQuery"),
    ],
)
def test_capture_broken(run, program, scenario, pattern):
    result = run(scenario, program=program)
    finding = result.caused("capture-broken")
    assert result.relates(finding, "RELATED")
    says(finding, pattern)


@pytest.mark.parametrize("program", RUNTIMES)
def test_capture_escaped(run, program):
    result = run("launch_escapes_capture", program=program)
    finding = result.caused("capture-escaped", "warning")
    assert finding["kernel"] == "add(int*, int)"
    assert result.relates(finding, "RELATED")
