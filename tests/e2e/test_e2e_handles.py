"""A failure that an earlier call set up is told with that call."""

import pytest
from e2e_harness import RUNTIMES, STATIC, says, sim_only, unsanitized


def told_with_earlier(result, finding_id, *patterns):
    finding = result.caused(finding_id)
    assert result.relates(finding, "RELATED"), result.stderr
    says(finding, *patterns)
    return finding


def fix_points_at(result, finding, mark):
    """The simulated static cudart passes for the program's own code, so this holds only of the shared one."""
    return any(f"{name}:{line}" in finding["fix"] for name, line in result.marked(mark))


# A real driver may crash on a dead handle, or accept it.
@sim_only
@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario, pattern",
    [
        ("destroyed_stream", "its stream, .* was destroyed"),
        ("event_destroyed_twice", "its event, .* was already destroyed"),
        ("event_destroyed_after_many", "its event, .* was destroyed"),
        ("destroyed_graph", "its graph, .* was destroyed"),
        ("destroyed_executable", "its executable graph, .* was destroyed"),
        ("handles_outlive_reset", "its event, .* died in the device reset"),
    ],
)
def test_dead_handle(run, program, scenario, pattern):
    result = run(scenario, program=program)
    finding = told_with_earlier(result, "bad-handle", pattern)
    assert result.relates(finding, "MADE")
    assert program == STATIC or fix_points_at(result, finding, "RELATED")


@sim_only
@pytest.mark.parametrize("scenario", ["destroyed_stream", "destroyed_graph", "event_destroyed_twice"])
def test_dead_handle_in_every_mode(run, mode, scenario):
    told_with_earlier(run(scenario, CUDATRACE_ATTRIBUTION=mode), "bad-handle")


@sim_only
@pytest.mark.parametrize(
    "scenario, pattern",
    [
        ("kernel_of_unloaded_module", "its kernel, .* unloaded"),
        ("kernel_of_unloaded_library", "its kernel, .* unloaded"),
        ("graph_holds_unloaded_kernel", "its kernel, .* unloaded"),
        ("module_unloaded_twice", "its module, .* already unloaded"),
        ("destroyed_stream_in_launch_config", "its stream, .* destroyed"),
        ("graph_destroyed_twice", "its graph, .* already destroyed"),
        ("stream_of_destroyed_context", "died with its context"),
        ("stream_of_released_context", "released for the last time"),
        ("current_context_destroyed_by_another_thread", "the current context was destroyed"),
    ],
)
def test_dead_handle_reaches_the_driver_only_in_the_programs_call(run, scenario, pattern):
    result = run(scenario, program="driver_handles", CUDA_LAUNCH_BLOCKING=1)
    assert result.relates(told_with_earlier(result, "bad-handle", pattern), "MADE")


def test_kernel_of_another_context(run):
    told_with_earlier(
        run("kernel_of_another_context", program="driver_handles"), "bad-handle", "another context"
    )


@sim_only
@pytest.mark.parametrize("program", RUNTIMES)
def test_event_of_another_gpu(run, program):
    result = run("event_of_another_gpu", program=program, CUDASIM_GPUS="9.0,9.0")
    told_with_earlier(result, "bad-handle", "its event, .* belongs to GPU 0, but its stream, .* is on GPU 1")


@pytest.mark.parametrize("program", RUNTIMES)
def test_own_ipc_handle(run, program):
    result = run("own_ipc_handle", program=program)
    finding = told_with_earlier(result, "bad-handle", "same process")
    assert program == STATIC or fix_points_at(result, finding, "RELATED")


def test_null_handle(run):
    says(run("null_event").caused("bad-handle"), "its event is null")


@sim_only
def test_handle_that_was_never_made(run):
    says(run("uninitialised_stream").caused("bad-handle"), "0x1230 is not the address of anything")


@sim_only
@pytest.mark.parametrize(
    "scenario, finding_id",
    [("memory_outlives_reset", "bad-pointer"), ("kernel_uses_memory_after_reset", "gpu-fault")],
)
def test_memory_that_died_in_a_reset(run, scenario, finding_id):
    result = run(scenario)
    assert fix_points_at(result, told_with_earlier(result, finding_id, "died with its context"), "RELATED")


@sim_only
def test_memory_that_another_stream_was_given(run):
    result = run("pool_memory_is_recycled_under_a_kernel", "index in that memory")
    finding = told_with_earlier(result, "gpu-fault", "add, queued at .* nothing to order the two")
    assert fix_points_at(result, finding, "FREED")


@sim_only
def test_a_race_is_not_blamed_for_a_bad_argument(run):
    result = run("pool_memory_is_recycled_under_a_kernel", "offset as an argument")
    says(result.honest_fault(), "argument 2 is 4398046511104")
    assert "order the two" not in result.stderr


@sim_only
def test_index_that_another_stream_wrote(run):
    told_with_earlier(
        run("index_is_overwritten_under_a_kernel"), "gpu-fault", "may have been writing argument 1"
    )


def test_reused_handles_raise_no_alarm(run):
    run("healthy_handles_are_reused_across_threads").assert_healthy()


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario, pattern",
    [
        ("unjoined_branch", "unjoined work: add, queued at .* on stream 0x"),
        ("work_after_the_join", "unjoined work: cu.*Memset"),
        ("capture_ended_on_a_fork", "only joined the capture"),
        ("capture_ended_by_another_thread", "on the thread that began"),
        ("capture_waits_for_outside_work", "recorded outside it"),
        ("captures_are_merged", "merge two captures"),
        ("captured_event_is_awaited", "last recorded at .* inside the capture"),
        ("destructor_breaks_capture", "~Buffer"),
    ],
)
def test_capture_error(run, program, scenario, pattern):
    finding = told_with_earlier(run(scenario, program=program), "capture-broken", pattern)
    assert "more branch" not in finding["summary"]


@pytest.mark.parametrize(
    "scenario, pattern",
    [
        ("captured_event_is_awaited_later", "inside the capture"),
        ("capture_begun_twice", "still in the capture"),
    ],
)
def test_refusal_that_a_capture_set_up(run, scenario, pattern):
    told_with_earlier(run(scenario), "api-error", pattern)


@sim_only
@unsanitized
def test_loading_the_same_code_again_takes_no_more_memory(run):
    assert run("module_is_loaded_again_and_again", program="driver_names").stdout.endswith("-> 1\n")
