"""The guard makes silent bugs show, and correct programs do not notice it."""

import re
from contextlib import nullcontext

import pytest
from e2e_harness import ON_GPU, Result, read_log, says, sim_only
from gpu_turn import gpu_turn


@pytest.fixture
def guarded(run):
    """Runs a scenario only under the guard, for those whose result it changes."""

    def start(scenario, *arguments, program="guarded", **settings):
        run.runs += 1
        logs = run.folder / f"logs-{run.runs}"
        logs.mkdir()
        settings = {"CUDATRACE_GUARD": 1, "CUDATRACE_JSON": logs / "%p.jsonl", **settings}
        command = [str(word) for word in (run.file(program), scenario, *arguments)]
        with gpu_turn() if ON_GPU else nullcontext():
            ended = run.finish(run.start(command, run.environment(settings, [run.library])))
        return Result(scenario, *ended, [read_log(path) for path in sorted(logs.iterdir())])

    return start


@pytest.fixture
def unchanged(run):
    """Runs a scenario both ways, which must give the same output."""
    return lambda *words, **settings: run(*words, **{"program": "guarded", "CUDATRACE_GUARD": 1, **settings})


def suspected_lines(result, finding):
    stacks = [finding["stack"], *(each["stack"] for each in finding.get("suspects", []))]
    return [stack for stack in stacks if result.holds(stack, "CAUSE")]


@pytest.mark.parametrize("kind", ["plain", "pooled", "pitched"])
@pytest.mark.parametrize("size", [4096, 6 << 20])
def test_one_element_too_far_faults(guarded, kind, size):
    result = guarded("stray_store", kind, size, size // 4)
    assert result.relates(result.honest_fault(), "RELATED")
    guarded("stray_store", kind, size, size // 4 - 1).assert_healthy()


def test_a_pointer_past_the_end_keeps_its_block_after_the_free(guarded):
    result = guarded("pointer_at_end_of_freed_block")
    finding = result.exact_fault()
    assert result.relates(finding, "RELATED")
    says(finding, "past the end", "argument 1")
    assert "no argument" not in finding["fix"]


def test_the_start_can_be_guarded_instead(guarded):
    guarded("stray_store", "plain", 4096, -1, CUDATRACE_GUARD_SIDE=" Start").honest_fault()
    guarded("stray_store", "plain", 4000, 1000, CUDATRACE_GUARD_SIDE="start").only("overrun")


@pytest.mark.parametrize("kind", ["plain", "pooled"])
def test_a_canary_names_the_one_launch(guarded, kind, mode):
    result = guarded("stray_store", kind, 4000, 1002, CUDATRACE_ATTRIBUTION=mode)
    finding = result.caused("overrun")
    assert len(finding.get("suspects", [])) <= 1
    assert result.relates(finding, "RELATED")
    assert result.stdout.endswith("-> 0\n")
    says(finding, "4000")


@pytest.mark.parametrize("ending", ["free", "free_in_stream", "wait", "reset", "exit"])
def test_an_overrun_without_a_suspect_is_found_all_the_same(guarded, ending):
    result = guarded("overrun_then", ending)
    assert result.relates(result.only("overrun"), "RELATED")


def test_the_check_at_a_free_waits_for_a_canary_that_is_not_yet_in_place(guarded):
    result = guarded("overrun_handed_from_a_busy_stream")
    assert suspected_lines(result, result.only("overrun"))


@sim_only
def test_a_clean_check_clears_no_other_streams_kernels(guarded):
    result = guarded("overrun_crowded_out_by_another_stream")
    says(result.only("overrun"), "1 earlier suspect")
    assert not re.search(r"no\s+(other\s+)?kernel\s+was", result.stderr)


def test_an_overrun_in_a_graph_names_its_node(guarded):
    result = guarded("overrun_in_graph")
    assert suspected_lines(result, result.only("overrun"))


@pytest.mark.parametrize("kind", ["plain", "pooled"])
@pytest.mark.parametrize("frees", ["few", "busy"])
def test_a_stale_pointer_faults(guarded, kind, frees):
    result = guarded("stale_store", kind, frees)
    finding = result.honest_fault()
    assert result.relates(finding, "RELATED")
    says(finding, "freed")


@pytest.mark.parametrize(
    ("option", "value", "chosen"),
    [
        ("SIZES", "2k - 1 MiB", "010"),
        ("SIZES", "1M-", "001"),
        ("SIZES", "1024", "100"),
        ("PLACES", "Guarded.cpp:{first}", "100"),
        ("PLACES", "allocate, nothing.py", "010"),
        ("PLACES", "guarded.cpp", "111"),
        ("SKIP", "programs/guarded.cpp:{first}-{first},allocate()", "001"),
    ],
)
def test_filters(guarded, option, value, chosen):
    ((_, first),) = Result("three_places", 0, "", "", []).marked("FIRST")
    result = guarded("three_places", **{f"CUDATRACE_GUARD_{option}": value.format(first=first)})
    assert result.stdout == chosen
    result.assert_healthy()


def test_filters_that_choose_nothing_say_so(guarded):
    assert "chose none of 3 allocations" in guarded("three_places", CUDATRACE_GUARD_PLACES="arded.cpp").stderr


def test_sampling(guarded):
    assert 40 < int(guarded("count_guarded", CUDATRACE_GUARD_RATE="25%").stdout) < 160


def test_padding_has_a_limit(guarded):
    result = guarded("count_guarded", CUDATRACE_GUARD_MAX_PADDING="20M")
    assert "390 of 400 allocations ran unguarded: 390 for want of room" in result.stderr


@sim_only
def test_one_line_leaves_padding_for_the_next(guarded):
    result = guarded("one_line_takes_many", CUDASIM_MEMORY_MIB=1024)
    assert result.stdout.endswith("-> 0\n")
    assert "for want of room" in result.stderr


@pytest.mark.parametrize("scenario", ["frees_under_running_kernels", "threads_of_odd_sizes"])
@pytest.mark.parametrize("side", ["end", "start"])
def test_correct_programs(unchanged, scenario, side):
    unchanged(scenario, CUDATRACE_GUARD_SIDE=side).assert_healthy()


@pytest.mark.parametrize(
    "scenario", ["questions_and_mistakes", "free_breaks_capture", "contexts_come_and_go"]
)
def test_answers_and_errors_are_the_drivers(unchanged, scenario):
    without = unchanged(scenario, CUDATRACE_GUARD=0)
    result = unchanged(scenario)
    assert sorted(each["id"] for each in result.alarms) == sorted(each["id"] for each in without.alarms)


def test_what_cannot_be_guarded_gets_one_line(unchanged):
    result = unchanged("memory_calls_in_captures")
    line = "2 of 4 allocations ran unguarded: 1 made during a capture; 1 in managed memory"
    assert re.fullmatch(rf"cudatrace\[\d+\]: {line}\n", result.stderr)
    assert [each["text"] for each in result.records("message")] == [line]


@sim_only
def test_peer_access(unchanged):
    result = unchanged("peer_access_comes_later", CUDASIM_GPUS="9.0,9.0")
    assert "read_int(after) -> 2" in result.stdout
    result.assert_healthy()


@sim_only
def test_copies_between_gpus_without_peer_access(unchanged):
    result = unchanged("copies_between_strangers", CUDASIM_GPUS="9.0,9.0")
    assert [int(line.split()[-1]) for line in result.stdout.splitlines()] == [0, 0, 0, 1, 1]


@sim_only
def test_a_full_gpu(unchanged):
    result = unchanged("fills_the_gpu", CUDASIM_MEMORY_MIB=1024)
    assert result.stdout.endswith("made -> 2000\nallocate(all / 10 * 9) != 0 -> 1\n")
    assert result.alarms == []
    assert result.stderr.count("ran unguarded") == 1


@sim_only
def test_a_shortage_by_padding_is_admitted(guarded):
    result = guarded("needs_all_the_gpu", CUDASIM_MEMORY_MIB=1024)
    assert "would have fitted but for the guard's padding" in result.stderr
    result = guarded("needs_all_the_gpu", CUDASIM_MEMORY_MIB=1024, CUDATRACE_GUARD_MAX_PADDING="4M")
    assert result.stdout.endswith("-> 1\n")


@sim_only
def test_run_takes_the_flags(run):
    flags = ["--guard", "--guard-sizes", "1k-4k", "--error-exitcode", "7"]
    status, _, stderr = run.cudatrace("run", *flags, "--", run.file("guarded"), "overrun_then", "exit")
    assert status == 7
    assert "overrun" in stderr


@pytest.mark.parametrize("child", ["guarded", "unguarded"])
def test_another_process_opens_a_guarded_block(guarded, child):
    result = guarded("shares_with_child", child)
    values = [int(line.split()[-1]) for line in result.stdout.splitlines()]
    assert values == [0, 201, 1, 1, 1, 0, 1, 0, 0, 0, 1], result.stdout + result.stderr
    assert len(re.findall(r"made at guarded.cpp:\d+ is being shared.*--guard-skip", result.stderr)) == 1


def test_the_handle_of_a_freed_block_opens_nothing(guarded):
    assert "opened -> 0" in guarded("shares_with_child", "freed").stdout
