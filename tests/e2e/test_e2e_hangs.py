"""The watchdog says once what is stuck, and says when the wait ends."""

import json
import os
import subprocess

import pytest
from e2e_harness import PROGRAMS, RUNTIMES, marked_lines, says, sim_only, unsanitized

SOON = {"CUDATRACE_HANG_SECONDS": 1}
MARKERS = {"CUDATRACE_ATTRIBUTION": "markers"}


def the_hang(result, finding_id="hang"):
    """The one alarm. A later note must say that the wait ended."""
    findings = [each for each in result.records("finding") if each["id"] == finding_id]
    assert [each["severity"] != "note" for each in findings] == [True, False], result.stderr
    assert [each["id"] for each in result.alarms] == [finding_id]
    assert findings[1]["summary"] in result.stderr
    return findings[0]


@pytest.mark.parametrize("program", RUNTIMES)
def test_stuck_kernel_and_what_waits_behind_it(run, program):
    result = run("stuck_kernel", program=program, **SOON)
    finding = the_hang(result)
    assert (finding["kernel"], finding["launch"]) == ("spin(int)", 2)
    assert result.holds(finding["stack"], "CAUSE")
    assert result.relates(finding, "WAITING")
    says(finding, r"\badd\b")


@pytest.mark.parametrize(
    "scenario", ["stuck_kernel_is_polled", "stuck_graph_node", "stream_waits_for_stuck_stream"]
)
@pytest.mark.parametrize("attribution", ["auto", "markers"])
def test_other_ways_to_wait(run, scenario, attribution):
    result = run(scenario, CUDATRACE_ATTRIBUTION=attribution, **SOON)
    assert result.holds(the_hang(result)["stack"], "CAUSE")


def test_without_attribution_the_waiting_call_is_reported(run):
    says(the_hang(run("stuck_kernel", CUDATRACE_ATTRIBUTION="off", **SOON)), "cudaDeviceSynchronize")


@pytest.mark.parametrize("scenario", ["idle_program", "long_queue_makes_progress", "slow_queue_behind_gate"])
@pytest.mark.parametrize("attribution", ["auto", "markers"])
def test_no_hang(run, scenario, attribution):
    run(scenario, CUDATRACE_ATTRIBUTION=attribution, **SOON).assert_healthy()


def test_markers_leave_room_behind_a_kernel_that_waits_for_the_host(run):
    result = run("deep_queue_behind_gate", **MARKERS)
    result.assert_healthy()
    assert result.stdout.count("flags[1] -> 1") == 3


@pytest.mark.parametrize("index", [10, 500, 899])
def test_fault_among_launches_that_share_a_marker(run, index):
    finding = run("fault_behind_gate", str(index), **MARKERS).only("gpu-fault")
    assert finding["certainty"] == ("exact" if index == 10 else "suspects")
    assert finding["certainty"] == "suspects" or finding["launch"] == index + 2


def test_markers_return_when_the_stream_moves(run):
    run("fault_after_gate", **MARKERS).exact_fault()


def test_zero_turns_it_off(run):
    run("stuck_kernel", CUDATRACE_HANG_SECONDS=0).assert_healthy()


@sim_only
def test_stuck_init(run):
    result = run("init_alone", program="driver_api", CUDASIM_INIT_MS=3000, **SOON)
    finding = the_hang(result)
    assert result.holds(finding["stack"], "CAUSE")
    says(finding, "cuInit")


@sim_only
@pytest.mark.parametrize(
    "settings, pattern",
    [
        ({"CUDA_CACHE_DISABLE": 1}, "CUDA_CACHE_DISABLE"),
        ({"CUDA_CACHE_PATH": "cache/entry/below-a-file"}, "unwritable"),
        ({"CUDA_CACHE_PATH": "cache", "CUDA_CACHE_MAXSIZE": 1000}, "full"),
    ],
)
def test_slow_jit(run, tmp_path, settings, pattern):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/entry").write_bytes(bytes(1000))
    result = run("plugin_runs", "libplugin_ptx.so", program="loader", CUDASIM_JIT_MS=3000, **settings, **SOON)
    says(the_hang(result, "slow-jit"), "libplugin_ptx.so", pattern)


@unsanitized
@pytest.mark.parametrize("asked", ["itself", "its parent"])
def test_running_process_tells_its_state(run, asked):
    command = [run.file("shared_runtime"), "kernel_runs_until_told"]
    with run.start(command, run.environment({}, [run.library])) as process:
        process.stdout.readline()
        status = [
            run.build / "bin/cudatrace",
            "status",
            str(process.pid if asked == "itself" else os.getpid()),
        ]
        answer = subprocess.run(status, capture_output=True, text=True, timeout=30)
        state = json.loads(subprocess.check_output([*status, "--json"], timeout=30))
        exit_status, _, stderr = run.finish(process)
    ((name, line),) = marked_lines(PROGRAMS / "hangs.cu", "CAUSE", "kernel_runs_until_told")
    assert (answer.returncode, exit_status) == (0, 0), answer.stderr
    assert "await_flag" in answer.stdout + stderr
    assert f"{name}:{line}" in answer.stdout + stderr
    (work,) = state["running"]
    assert (state["schema"], work["device"], work["launch"]) == (1, 0, state["launches"])
    assert work["kernel"].startswith("await_flag(")


@unsanitized
def test_status_of_a_process_that_is_not_traced(run):
    status = [run.build / "bin/cudatrace", "status", str(os.getpid())]
    answer = subprocess.run(status, capture_output=True, text=True, timeout=30)
    assert answer.returncode == 2
    assert "does not run under cudatrace" in answer.stderr
