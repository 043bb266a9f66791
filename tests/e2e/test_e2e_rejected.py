"""A rejected call is explained by its value and the limit, even if the program ignores the error."""

import pytest
from e2e_harness import RUNTIMES, STATIC, says, sim_only


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario, kernel, patterns",
    [
        ("tall_grid", "store", ["70000", "65535"]),
        ("empty_grid", "store", [r"\b0\b", "grid"]),
        ("too_many_threads", "store", ["2048", "64x32x1", "1024"]),
        ("deep_block", "store", [r"\b100\b", r"\b64\b"]),
        ("beyond_launch_bound", "bounded", ["256", "128"]),
        ("too_many_registers", "register_hungry", ["128 registers", "1024", "65536|512"]),
        (
            "shared_memory_without_opt_in",
            "store",
            ["65536|64 KiB", "49152|48 KiB", "MaxDynamicSharedMemorySize"],
        ),
        ("static_plus_dynamic_shared_memory", "tiled", ["16384|16 KiB", "40960|40 KiB"]),
        ("shared_memory_beyond_the_gpu", "store", ["307200|300 KiB", "232448|227 KiB"]),
        ("opt_in_beyond_the_gpu", "store", ["307200|300 KiB", "232448|227 KiB"]),
        ("cluster_does_not_divide_grid", "noop", ["cluster", r"\b7", r"\b4"]),
        ("cluster_too_large", "noop", ["cluster", r"\b32", r"\b(8|16)\b"]),
        ("cooperative_grid_too_large", "noop", ["cooperative", "50000"]),
    ],
)
def test_bad_launch(run, program, scenario, kernel, patterns):
    finding = run(scenario, program=program).caused("bad-launch")
    assert finding["kernel"].startswith(kernel + "(")
    says(finding, *patterns)


def test_bad_launch_in_every_mode(run, mode):
    run("tall_grid", CUDATRACE_ATTRIBUTION=mode).caused("bad-launch")


@pytest.mark.parametrize(
    "scenario, program",
    [*[("bad_ordinal", program) for program in RUNTIMES], ("driver_ordinal", "driver_api")],
)
def test_bad_device(run, scenario, program):
    finding = run(scenario, program=program, CUDA_VISIBLE_DEVICES="0").caused("bad-device")
    says(finding, r"\b6\b", "CUDA_VISIBLE_DEVICES=0")


@sim_only
def test_physical_number_is_translated(run):
    result = run("bad_ordinal", CUDASIM_GPUS=",".join(["9.0"] * 8), CUDA_VISIBLE_DEVICES="4,6")
    says(result.caused("bad-device"), r"(?i)(use|device) 1\b")


def test_error_has_call_arguments_and_name(run):
    call = run("bad_copy_direction").caused("api-error")["call"]
    assert (call["name"], call["code"], call["error"]) == (
        "cudaMemcpy",
        21,
        "cudaErrorInvalidMemcpyDirection",
    )
    assert call["arguments"]["count"].replace(",", "").startswith("1234")
    assert "9" in call["arguments"]["kind"]


@pytest.mark.parametrize(
    "scenario, program, reason",
    [
        ("null_result_pointer", "shared_runtime", "devPtr cannot be NULL"),
        ("null_result_pointer", STATIC, "devPtr cannot be NULL"),
        ("init_with_flags", "driver_api", "lags"),
    ],
)
def test_driver_gives_its_reason(run, scenario, program, reason):
    assert reason in run(scenario, program=program).caused("api-error")["call"]["explanation"]


def test_runtime_call_and_its_driver_call_are_one_event(run):
    finding = run("error_on_named_thread").caused("api-error")
    assert finding["call"]["name"] == "cudaHostUnregister"
    assert finding["call"]["driver_call"].startswith("cuMemHostUnregister")
    assert finding["thread_name"] == "loader"
    assert finding["thread"] != finding["pid"]


@pytest.mark.parametrize("program", RUNTIMES)
def test_partly_pinned_buffer(run, program):
    result = run("partly_pinned", program=program)
    finding = result.caused("bad-pointer")
    says(finding, "partly pinned", "8192 of its 20000 bytes")
    assert result.relates(finding, "RELATED")


def test_stale_error_keeps_the_cause_of_its_call(run):
    says(run("second_registration_is_left_behind").caused("stale-error"), "pinned already", "libcudart")


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario, words",
    [
        ("time_is_read_too_early", "the end event had not happened"),
        ("second_time_is_read_too_early", "the end event had not happened"),
        ("event_is_never_recorded", "the end event has never been recorded"),
        ("event_has_no_timing", "the end event was created with cudaEventDisableTiming"),
    ],
)
def test_time_between_events(run, program, scenario, words):
    says(run(scenario, program=program).caused("api-error"), words)


@pytest.mark.parametrize("program", RUNTIMES)
def test_time_may_be_polled(run, program):
    run("time_is_polled", program=program).assert_healthy()
    run("unready_samples_are_skipped", program=program).assert_healthy()
    run("only_the_first_sample_is_ready", program=program).assert_healthy()


@pytest.mark.parametrize(
    "scenario, patterns",
    [
        ("plain_name_is_launched", ["_Z4idlev", r"idle\(\)", 'extern "C"']),
        ("another_kernel_is_looked_up_too", ["no kernel named add_row;", "nearest is add_rows"]),
        ("misspelt_name_ends_the_program", ["no kernel named addRows", "nearest is add_rows"]),
    ],
)
def test_nearest_name_is_given(run, scenario, patterns):
    says(run(scenario, program="driver_names").caused("api-error"), *patterns)


def test_names_may_be_tried(run):
    run("names_are_tried_in_turn", program="driver_names").assert_healthy()
    run("fallbacks_have_their_own_variables", program="driver_names").assert_healthy()


@pytest.mark.parametrize("then", ["ends", "launches", "asks about a pointer"])
def test_a_name_near_a_real_one_may_be_probed(run, then):
    run("optional_kernels_are_probed", then, program="driver_names").assert_healthy()


def test_a_probe_that_was_shown_is_taken_back(run):
    assert run("optional_kernels_are_probed", "waits", program="driver_names").alarms == []


def test_repeats_are_counted(run):
    result = run("same_error_many_times", 1000)
    number = result.caused("api-error")["number"]
    assert [each["count"] for each in result.records("repeats") if each["finding"] == number][-1] == 1000


def test_endless_errors_give_a_bounded_log(run):
    result = run("same_error_with_changing_values", 20000)
    assert result.alarms
    assert len(result.logs[0]) < 1000
    assert len(result.stderr) < 200_000
