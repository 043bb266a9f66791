"""A healthy program gets the same results and no alarm, in every mode."""

import pytest
from e2e_harness import RUNTIMES, STATIC, sim_only

LAST_LINES = {
    "healthy_launches": "cudaGetLastError() -> 0",
    "healthy_handshake_with_host": "flags[1] -> 42",
    "healthy_handshake_between_streams": "flags[1] -> 1",
    "healthy_blocking_host_function": "read_int(total) -> 1",
    "healthy_polling": "cudaGetLastError() -> 0",
    "healthy_shared_memory_opt_in": "cudaDeviceSynchronize() -> 0",
    "healthy_launches_beside_capture": "read_int(total) -> 1040",
    "healthy_capture_is_first_work": "cudaDeviceSynchronize() -> 0",
    "healthy_allocation_beside_thread_local_capture": "read_int(total) -> 1",
    "healthy_slow_capture": "read_int(total) -> 1",
    "healthy_capture_mode_is_kept": "mode -> 1",
    "healthy_many_threads": "read_int(total) -> 9600",
    "healthy_resets": "cudaDeviceReset() -> 0",
    "healthy_fork_before_init": "cudaGetLastError() -> 0",
    "healthy_fork_without_cuda_in_child": "child_status -> 0",
    "healthy_variable_set_in_time": "cudaGetLastError() -> 0",
}


@pytest.mark.parametrize(
    "program, attribution",
    [("shared_runtime", "auto"), (STATIC, "markers"), ("per_thread", "sync"), (STATIC, "off")],
)
@pytest.mark.parametrize("scenario", LAST_LINES)
def test_runtime_program(run, scenario, program, attribution):
    result = run(scenario, program=program, CUDATRACE_ATTRIBUTION=attribution, CUDATRACE_SYNC_SECONDS=0.3)
    result.assert_healthy()
    assert (result.status, result.stdout.splitlines()[-1]) == (0, LAST_LINES[scenario])


@pytest.mark.parametrize(
    "scenario",
    [
        "healthy_load_is_tried_and_dropped",
        "healthy_probes",
        "healthy_modules_come_and_go",
        "healthy_versioned_lookup",
        "nothing_is_initialised",
    ],
)
def test_driver_program(run, scenario):
    result = run(scenario, program="driver_api")
    result.assert_healthy()
    assert result.stdout.endswith("-> 0\n")


def test_exit_while_kernel_runs(run):
    run("healthy_exit_while_kernel_runs").assert_healthy()


@pytest.mark.parametrize("program", [*RUNTIMES, "per_thread"])
def test_log_opens_with_the_process_and_ends_with_the_counts(run, program, mode):
    result = run("healthy_launches", program=program, CUDATRACE_ATTRIBUTION=mode)
    (log,) = result.logs
    assert (log[-1]["type"], log[-1]["launches"]) == ("summary", 100)
    assert log[-1]["calls"] > 100
    assert result.records("device") and result.records("driver")


def test_routine_failures_are_notes_that_text_shows_on_request(run):
    result = run("healthy_probes", program="driver_api", CUDATRACE_NOTES=1)
    assert {each["severity"] for each in result.records("finding")} == {"note"}
    assert "cuCtxGetDevice" in result.stderr


def test_giving_up_a_wait_is_a_note(run):
    result = run("healthy_handshake_with_host", CUDATRACE_ATTRIBUTION="sync", CUDATRACE_SYNC_SECONDS=0.2)
    assert [each["severity"] for each in result.records("finding") if "await_flag" in each["summary"]] == [
        "note"
    ]


@sim_only
def test_gpu_that_runs_everything_through_ptx(run):
    run("healthy_graph_edits", CUDASIM_GPUS="8.6").assert_healthy()
