"""What a failure amounts to follows from what the program did next, and from how it ended."""

import pytest
from e2e_harness import RUNTIMES, STATIC, says, sim_only, unsanitized

SOON = {"CUDATRACE_HANG_SECONDS": 1}


def test_a_retried_launch_is_a_note_after_a_clean_exit(run):
    result = run("launch_is_retried", 0)
    assert result.alarms == []
    assert "grid 2x1x1, block 1024x1x1" in result.records("handled")[0]["how"]
    assert "handled" in result.stderr


def test_a_retried_launch_stands_after_a_bad_exit(run):
    result = run("launch_is_retried", 3)
    assert result.caused("bad-launch")["number"] == result.records("handled")[0]["finding"]
    assert result.records("summary")[0]["exit_code"] == 3


def test_a_fallback_to_another_device_is_handled(run):
    result = run("device_is_tried_and_another_taken")
    assert result.alarms == []
    assert result.records("handled")


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario, finding_id",
    [
        ("launch_is_not_checked", "bad-launch"),
        ("smaller_tile_follows_a_refused_one", "bad-launch"),
        ("shorter_copy_follows_a_refused_one", "bad-pointer"),
        ("another_copy_follows_a_refused_one", "bad-pointer"),
        ("small_buffer_follows_a_refused_one", "out-of-memory"),
    ],
)
def test_going_on_is_no_retry(run, program, scenario, finding_id):
    result = run(scenario, program=program)
    result.caused(finding_id)
    assert result.records("handled") == []


@sim_only
@pytest.mark.parametrize(
    "scenario, settings",
    [
        ("second_buffer_follows_a_refused_one", {}),
        ("loop_over_buffers_has_one_variable", {}),
        ("helper_has_one_variable", {}),
        ("other_gpu_follows_a_refused_request", {"CUDASIM_GPUS": "9.0,9.0"}),
        ("pinned_buffer_follows_a_refused_request", {"CUDASIM_MEMORY_MIB": 1024}),
    ],
)
@pytest.mark.parametrize("program", RUNTIMES)
def test_other_memory_is_no_retry(run, program, scenario, settings):
    run(scenario, program=program, **settings).caused("out-of-memory")


@sim_only
@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize("how", ["in a loop", "once"])
def test_a_smaller_request_is_a_retry(run, program, how):
    assert run("request_is_halved", how, program=program).alarms == []


def test_a_failure_that_was_handled_only_once_stands(run):
    result = run("launch_is_retried_only_once")
    assert result.caused("bad-launch")["number"] != result.records("handled")[0]["finding"]


@pytest.mark.parametrize(
    "rule, left",
    [
        ("", ["noop grid.y", "noop threads", "spin threads"]),
        ("kernel:noop", ["spin threads"]),
        ("kernel:spin", ["noop grid.y", "noop threads"]),
    ],
)
def test_kernels_and_causes_of_one_line_are_told_apart(run, rule, left):
    alarms = run("causes_share_a_line", CUDATRACE_SUPPRESS=rule).alarms
    kinds = [
        f"{each['kernel'][:4]} {'grid.y' if 'grid.y' in each['summary'] else 'threads'}" for each in alarms
    ]
    assert kinds == left


@pytest.mark.parametrize(
    "rule, hides",
    [
        ("verdicts.cu:{0}", True),
        (" Bad-Launch : programs/Verdicts.cu : {0} ", True),
        ("api-error:verdicts.cu:{0}", False),
        ("dicts.cu:{0}", False),
        ("verdicts.cu:{0}0", False),
    ],
)
def test_a_rule_by_place(run, rule, hides):
    ((_, line),) = run("launch_is_not_checked").marked("CAUSE")
    result = run("launch_is_not_checked", CUDATRACE_SUPPRESS=rule.format(line))
    assert (result.alarms == []) == hides
    assert result.records("message") == []


@pytest.mark.parametrize("ending", ["exit", "abort"])
def test_caps_never_drop_the_last_error(run, ending):
    result = run("many_errors_then_the_last", ending)
    assert result.alarms[-1]["kernel"] == "spin(int)"
    assert "spin did not run" in result.stderr
    assert result.holds(result.alarms[-1]["stack"], "CAUSE") == (ending == "exit")


@pytest.mark.parametrize("program", RUNTIMES)
def test_a_routine_failure_just_before_a_bad_end_is_its_error(run, program):
    says(run("query_is_taken_for_a_failure", 1, program=program).caused("api-error"), "600", "Wait for")
    run("query_is_taken_for_a_failure", 0, program=program).assert_healthy()
    run("poll_ends_before_an_unrelated_failure", program=program).assert_healthy()
    run("query_long_before_an_unrelated_failure", program=program).assert_healthy()


@sim_only
def test_a_newer_attribute_with_a_fallback_prints_nothing(run):
    run("newer_attribute_is_tried", "falls back").assert_healthy()
    run("newer_attribute_is_tried", "gives up").caused("api-error")


@pytest.mark.parametrize("how", ["stream", "event", "poll", "another stream"])
def test_a_persistent_kernel_is_no_hang_and_takes_no_blame(run, how):
    run("work_beside_a_persistent_kernel", how, 50, **SOON).assert_healthy()
    finding = run("work_beside_a_persistent_kernel", how, 2500, **SOON).caused("hang", "warning")
    assert (finding["kernel"], finding.get("suspects")) == ("spin(int)", None)


def test_work_behind_a_persistent_kernel_is_no_hang_and_hides_none(run):
    scenario = "work_is_queued_behind_a_persistent_kernel"
    run(scenario, "the rest moves", **SOON).assert_healthy()
    assert run(scenario, "then another sticks", **SOON).caused("hang", "warning")["kernel"] == "spin(int)"


def test_a_suppressed_hang_hides_no_other(run):
    rule = "hang:kernel:await_flag"
    result = run("work_beside_a_persistent_kernel", "device", 2500, CUDATRACE_SUPPRESS=rule, **SOON)
    assert result.caused("hang", "warning")["kernel"] == "spin(int)"


@sim_only  # the real driver needs more by itself
@unsanitized
def test_a_report_fits_the_smallest_stack(run):
    run("fault_on_the_smallest_stack").exact_fault()


@unsanitized
def test_host_memory_is_known_after_the_main_thread_has_ended(run):
    says(run("fault_after_the_main_thread_has_ended").exact_fault(), "host memory")


@sim_only  # which aborts if it is called from its log's callback
def test_the_log_callback_leaves_the_driver_alone(run):
    run("runtime_refuses_during_a_capture", program=STATIC).caused("bad-device")
