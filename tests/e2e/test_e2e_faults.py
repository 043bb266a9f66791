"""An asynchronous fault is pinned on its launch."""

import re
import shutil
import signal
import subprocess

import pytest
from e2e_harness import RUNTIMES, STATIC, says, sim_only, unsanitized


@pytest.mark.parametrize("attribution", ["auto", "markers", "sync"])
@pytest.mark.parametrize("program", [*RUNTIMES, "per_thread"])
def test_one_launch_among_many(run, program, attribution):
    result = run("late_fault", program=program, CUDATRACE_ATTRIBUTION=attribution)
    finding = result.exact_fault()
    assert "-> 700" in result.stdout
    assert finding["kernel"] == "store(int*, long)"
    assert finding["launch"] == 1234
    assert finding["module"].endswith(program)
    assert (finding["configuration"]["grid"], finding["configuration"]["block"]) == ([4, 1, 1], [256, 1, 1])
    says(finding, "700")


@pytest.mark.parametrize("how", ["misaligned", "wild", "misaligned in a graph", "wild in a graph"])
def test_kernel_that_faults_and_still_finishes(run, how):
    run("last_store_faults", how).honest_fault()


def test_copies_within_allocations_are_no_suspects(run):
    run("fault_after_safe_copies").exact_fault()


def test_fault_is_not_lost_with_the_last_reference_to_its_context(run):
    run("fault_then_release", program="driver_api").exact_fault()


def test_a_suppressed_fault_takes_its_echoes_along(run):
    result = run("many_calls_fail_after_fault", CUDATRACE_SUPPRESS="kernel:store")
    result.assert_healthy()
    assert result.records("summary")[0]["suppressed"] == 1


def test_without_attribution_no_launch_is_blamed(run):
    finding = run("late_fault", CUDATRACE_ATTRIBUTION="off").only("gpu-fault")
    assert finding["certainty"] == "suspects"
    assert "launch" not in finding


def test_stripped_program_gives_module_offset_and_build_id(run, tmp_path):
    closed = shutil.copy(run.file(STATIC), tmp_path / "closed")
    subprocess.run(["strip", closed], check=True)
    finding = run.command([closed, "late_fault"]).only("gpu-fault")
    assert (finding["certainty"], finding["launch"], finding["kernel"]) == (
        "exact",
        1234,
        "store(int*, long)",
    )
    frames = [frame for frame in finding["stack"] if frame.get("module") == str(closed)]
    assert frames
    assert all(frame["offset"] and frame["build_id"] and "line" not in frame for frame in frames)


@pytest.mark.parametrize("program", RUNTIMES)
def test_call_that_noticed_is_told_apart(run, program):
    result = run("assertion_noticed_by_allocation", program=program)
    finding = result.exact_fault()
    assert finding["launch"] == 2
    assert result.relates(finding, "NOTICED")
    says(finding, "assert", "710", r"\b12\b")


def test_launches_before_the_culprit_are_listed(run):
    says(run("fault_after_other_kernels").exact_fault(), r"\badd\b", r"\bspin\b")


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario",
    [
        "many_calls_fail_after_fault",
        "fault_never_collected",
        "fault_noticed_by_polling",
        "fault_behind_deep_queue",
        "cooperative_launch_faults",
        "fault_after_reset",
        pytest.param("fault_just_before_exit", marks=sim_only),
    ],
)
def test_exact(run, scenario, program):
    run(scenario, program=program).exact_fault()


@pytest.mark.parametrize(
    "scenario, status", [("fault_then_exit_at_once", 7), ("fault_then_abort", -signal.SIGABRT)]
)
def test_sudden_end_loses_nothing(run, scenario, status):
    result = run(scenario)
    result.exact_fault()
    assert result.status == status


def test_dependent_launch(run):
    run("dependent_launch_faults").honest_fault()


@sim_only
@pytest.mark.parametrize("scenario, call", [("copy_faults", "Memcpy"), ("memset_faults", "Memset")])
def test_copies_can_be_culprits(run, scenario, call):
    finding = run(scenario).exact_fault()
    assert "kernel" not in finding
    says(finding, f"(?i){call}|copy")


@sim_only
@pytest.mark.parametrize("code", [214, 220, 810])
def test_hardware_errors_have_no_certain_culprit(run, code):
    finding = run("given_error_in_kernel", code).only("gpu-fault")
    assert finding["certainty"] == "suspects"
    says(finding, str(code))


@sim_only
@pytest.mark.parametrize("code", [714, 715, 717, 718, 719])
def test_other_kernel_errors(run, code):
    says(run("given_error_in_kernel", code).exact_fault(), str(code))


@sim_only
def test_each_context_gets_its_own_finding(run):
    result = run("fault_on_each_side_of_reset")
    first, second = result.alarms
    assert result.holds(first["stack"], "FIRST")
    assert result.holds(second["stack"], "SECOND")


@pytest.mark.parametrize(
    "settings, waited",
    [
        ({}, []),
        ({"CUDATRACE_ATTRIBUTION": "sync"}, [1, 2, 3]),
        ({"CUDATRACE_ATTRIBUTION": "sync", "CUDATRACE_SYNC_KERNELS": "store*"}, [2]),
        ({"CUDATRACE_ATTRIBUTION": "sync", "CUDATRACE_SYNC_LAUNCHES": "2-3"}, [2, 3]),
    ],
)
def test_which_launches_are_waited_for(run, settings, waited):
    stderr = run("launches_then_queries", **settings).stderr
    assert [int(number) for number in re.findall(r"launch (\d) waited", stderr)] == waited


@sim_only
@unsanitized
def test_a_report_of_several_runs_names_the_gpu_that_their_faults_keep_to(run):
    def on(gpus, scenario):
        return run(scenario, CUDASIM_GPUS="9.0,9.0,9.0", CUDA_VISIBLE_DEVICES=gpus)

    uuid = on("1,0", "late_fault").records("device")[0]["uuid"]
    on("1,2", "copy_faults")
    on("2", "launches_then_queries")
    _, report, _ = run.cudatrace("report", *run.folder.glob("logs-*"))
    assert f"In 2 runs the first fault was on the same GPU, `{uuid[:12]}`" in report
