"""`auto` follows launches by the driver's counters where they prove to work, and by markers elsewhere."""

import json

import pytest
from e2e_harness import RUNTIMES, sim_only, unsanitized

AUTO = {"CUDATRACE_ATTRIBUTION": "auto"}


def methods(result):
    return [record["method"] for record in result.records("attribution")]


def reason(result):
    return result.records("attribution")[-1]["reason"]


@pytest.mark.parametrize("program", RUNTIMES)
def test_counters_take_no_room_in_any_kind_of_stream(run, program):
    result = run("full_queue_behind_gate", program=program, **AUTO)
    result.assert_healthy()
    assert methods(result) == ["counters"]
    assert result.stdout.count("flags[1] -> 1") == 3


@pytest.mark.parametrize("index", [10, 500, 899])
def test_fault_deep_in_a_queue_that_stood_still(run, index):
    finding = run("fault_behind_gate", str(index), **AUTO).only("gpu-fault")
    assert (finding["certainty"], finding["launch"]) == ("exact", index + 2)


def test_dependent_launches_that_ran_beside_the_culprit_are_suspects(run):
    finding = run("fault_among_dependent_launches", "store", **AUTO).honest_fault()
    # The gate is the first launch, and a stream's ring has room for seven behind one that is unfinished.
    assert all(each["launch"] <= 6 + 8 for each in finding.get("suspects", []))


def test_the_faulting_instruction_picks_the_culprit_among_dependent_launches(run):
    run("fault_among_dependent_launches", "noop", **AUTO).exact_fault()


def test_a_launch_that_has_not_started_is_no_suspect(run):
    run("launch_is_held_back_by_fault", **AUTO).exact_fault()


def test_a_launch_that_has_not_started_is_not_blamed_for_a_hang(run):
    result = run("launch_is_held_back_by_hang", CUDATRACE_HANG_SECONDS=1, **AUTO)
    assert result.caused("hang", "warning")["kernel"] == "spin(int)"


def test_streams_and_contexts_come_and_go(run):
    result = run("streams_and_contexts_come_and_go", CUDATRACE_HANG_SECONDS=0.5, **AUTO)
    assert methods(result) == ["counters"]
    result.exact_fault()


@pytest.mark.parametrize("method", ["markers", "sync", "off"])
def test_the_log_names_a_chosen_method(run, method):
    (record,) = run("healthy_launches", CUDATRACE_ATTRIBUTION=method).records("attribution")
    assert (record["method"], record["device"], "reason" in record) == (method, 0, False)


@sim_only
@pytest.mark.parametrize("driver", ["moved", "wrapping"])
def test_other_drivers_whose_counters_work(run, driver):
    result = run("fault_after_many_launches", "nothing", CUDASIM_COUNTERS=driver, **AUTO)
    assert methods(result) == ["counters"]
    result.exact_fault()


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        pytest.param({"CUDASIM_COUNTERS": "absent"}, "unknown layout", marks=sim_only),
        pytest.param({"CUDASIM_COUNTERS": "early"}, "did not follow", marks=sim_only),
        ({"CUDATRACE_MARKER_KERNELS": 0}, "CUDATRACE_MARKER_KERNELS"),
        ({"CUDA_LAUNCH_BLOCKING": 1}, "CUDA_LAUNCH_BLOCKING"),
    ],
)
def test_markers_when_calibration_fails(run, settings, why):
    result = run("late_fault", **settings, **AUTO)
    assert methods(result) == ["markers"] and why in reason(result)
    result.exact_fault()


@sim_only
@pytest.mark.parametrize(
    ("driver", "between", "why"),
    [
        ("stopping", "wait", "did not show"),
        ("jumping", "nothing", "cannot have"),
        ("repeating", "nothing", "did not raise"),
    ],
)
def test_markers_take_over_when_a_check_fails(run, driver, between, why):
    result = run("fault_after_many_launches", between, CUDASIM_COUNTERS=driver, **AUTO)
    assert methods(result) == ["counters", "markers"] and why in reason(result)
    result.exact_fault()


@sim_only
@pytest.mark.parametrize(
    ("scenario", "driver"),
    [(["fault_after_many_launches", "copy"], "stopping"), (["fault_among_queued_launches"], "repeating")],
)
def test_work_in_flight_when_a_check_fails_gets_suspects(run, scenario, driver):
    result = run(*scenario, CUDASIM_COUNTERS=driver, **AUTO)
    assert methods(result) == ["counters", "markers"]
    finding = result.only("gpu-fault")
    assert finding["certainty"] == "suspects"
    assert result.suspects(finding, "CAUSE")


@sim_only
@unsanitized
@pytest.mark.parametrize(
    ("driver", "told"), [("", "by the driver's counters"), ("absent", "by markers, since ")]
)
def test_the_doctor_says_which_is_in_use(run, driver, told):
    command = [run.build / "bin/cudatrace", "doctor", "--json"]
    _, report, _ = run.finish(run.start(command, run.environment({"CUDASIM_COUNTERS": driver}, [])))
    (row,) = [each for each in json.loads(report)["gpus"][0]["facts"] if each["name"] == "attribution"]
    assert row["detail"].startswith(told)
    assert row["values"] == {"counters": int(not driver)}
