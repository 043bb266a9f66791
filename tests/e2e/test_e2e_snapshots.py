"""A fault is saved with all that it takes to run it again, and saving does the program no harm."""

import json
import re
import shlex
import stat
import subprocess

import pytest
from e2e_harness import RUNTIMES, says, sim_only, unsanitized
from gpu_turn import gpu_turn

SAVING = {"CUDATRACE_SNAPSHOT": "snapshots"}


def folders(run):
    return sorted((run.folder / "snapshots").iterdir())


def saved(run):
    (folder,) = folders(run)
    return json.loads(subprocess.check_output([run.file("dump_snapshot"), folder]))


def run_alone(run, *command, **settings):
    """Only traced, for a run that differs from a plain one or needs a shell first."""
    with gpu_turn():
        return run.finish(run.start(command, run.environment({**SAVING, **settings}, [run.library])))


def recurs(run):
    with gpu_turn():
        status, said, _ = run.cudatrace("replay", "snapshots")
    return status == 0 and "in the same page" in said


def marks(snapshot):
    return [word for region in snapshot["regions"] for word in region["starts"] if 100 < word < 1000]


def maps(snapshot, address):
    return any(start <= address < end for start, end in snapshot["mappings"])


@pytest.mark.parametrize("program", RUNTIMES)
def test_the_launch_is_saved_after_its_finding(run, program):
    result = run("late_fault", program=program, **SAVING)
    finding = result.exact_fault()
    snapshot = saved(run)
    (launch,), (module,) = snapshot["launches"], snapshot["modules"]
    assert (launch["kernel"], launch["grid"], launch["arguments"][1]) == ("_Z5storePil", [4, 1, 1], 1 << 42)
    assert module["cubin"] > 0 and module["portable"] > 0
    assert maps(snapshot, launch["arguments"][0]) and not maps(snapshot, snapshot["address"])
    assert snapshot["address"] == int(finding["access"]["address"], 16)
    before, after = result.stderr.split("saving a snapshot")
    assert "gpu-fault" in before and "your data" in after
    assert f"cudatrace replay {folders(run)[0]}\n" in after
    assert result.records("message") == []


def test_a_failed_assertion_is_known_again(run):
    run("assertion_noticed_by_allocation", **SAVING)
    with gpu_turn():
        status, said, _ = run.cudatrace("replay", "snapshots")
    assert status == 0 and "the same one as before" in said


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        (
            {"CUDATRACE_SNAPSHOT": "file/new/%p"},
            r"cannot write snapshots in /\S+/file/new/\d+: Not a directory",
        ),
        ({"CUDATRACE_SNAPSHOT": "", "CUDATRACE_SNAPSHOT_MAX_SIZE": "1G"}, "it needs CUDATRACE_SNAPSHOT"),
    ],
)
def test_settings_that_will_save_nothing_are_told_before_any_fault(run, settings, line):
    (run.folder / "file").touch()
    status, _, stderr = run_alone(run, run.file("shared_runtime"), "healthy_graph_edits", **settings)
    assert status == 0 and stderr.count("\n") == 1 and re.search(line, stderr)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--snapshot", "file"], "file: Not a directory"),
        (["--snapshot", "file/x/%p"], "Not a directory"),
        (["--snapshot", "dangling/x"], "No such file or directory"),
        (["--snapshot"], "--snapshot needs a value before --\n"),
        (["--snapshot", "--guard"], "--snapshot needs a value before --guard"),
        (["-o"], "--out needs a value before --\n"),
    ],
)
def test_run_refuses_a_folder_that_is_missing_or_will_take_nothing(run, flags, cause):
    (run.folder / "file").touch(0o755)
    (run.folder / "dangling").symlink_to("nowhere")
    before = set(run.folder.iterdir())
    status, _, stderr = run.cudatrace("run", *flags, "--", "touch", "ran")
    assert status == 2 and cause in stderr and set(run.folder.iterdir()) == before


def test_run_takes_a_folder_that_can_be_made_and_does_not_make_it(run):
    assert run.cudatrace("run", "--snapshot", "new/er/", "--", "true")[0] == 0
    assert not (run.folder / "new").exists()


def test_a_healthy_program_leaves_nothing(run):
    run("healthy_graph_edits", **SAVING).assert_healthy()
    assert not (run.folder / "snapshots").exists()


@pytest.mark.parametrize("guard", [0, 1])
def test_pointers_are_followed_through_tables(run, guard):
    run("table_of_pointers", program="snapshots", CUDATRACE_GUARD=guard, **SAVING).exact_fault()
    assert marks(saved(run)) == [101, 102, 103, 104]
    assert recurs(run)


def test_what_the_guard_caught_is_caught_again(run):
    assert run_alone(run, run.file("snapshots"), "one_past_the_end", CUDATRACE_GUARD=1)[1].endswith("700\n")
    snapshot = saved(run)
    assert maps(snapshot, snapshot["address"] - 1) and not maps(snapshot, snapshot["address"])
    assert recurs(run)


def test_the_cap_is_kept_and_what_it_left_out_is_told(run):
    result = run("table_of_pointers", program="snapshots", CUDATRACE_SNAPSHOT_MAX_SIZE=" 1 mb", **SAVING)
    snapshot = saved(run)
    assert sum(region["bytes"] for region in snapshot["regions"]) == 1 << 20
    assert marks(snapshot) == [101, 102, 103, 104]
    assert re.search(r"left out +memory beyond the cap of 1 MiB.*\(11 MiB\)", result.stderr)


def test_the_configuration_and_the_limits_are_saved(run):
    run("fault_with_limits", program="snapshots", **SAVING)
    snapshot = saved(run)
    assert (snapshot["limits"], snapshot["launches"][0]["shared"]) == ([[0, 4096]], 128)


def test_a_cooperative_launch_keeps_its_attribute(run):
    run("cooperative_launch_faults", **SAVING)
    assert saved(run)["launches"][0]["attributes"] == 1


def test_a_graph_node_is_saved_with_the_arguments_of_its_last_edit(run):
    run("exec_edit_brings_fault", **SAVING)
    (launch,) = saved(run)["launches"]
    assert launch["node"].startswith("node ") and launch["arguments"][1] == 1 << 42


def test_suspects_are_saved_in_the_findings_order(run):
    finding = run("two_busy_streams", **SAVING).only("gpu-fault")
    snapshot = saved(run)
    names = [each["kernel"].split("(")[0] for each in finding["suspects"]]
    assert len(names) > 1 and len(snapshot["modules"]) == 1
    assert [re.match(r"_Z\d+([a-z_]+?)(P|i$)", each["kernel"])[1] for each in snapshot["launches"]] == names


def test_freed_memory_stays_unmapped(run):
    run("use_after_free", **SAVING)
    snapshot = saved(run)
    assert not maps(snapshot, snapshot["launches"][0]["arguments"][0])


@pytest.mark.parametrize("umask", ["000", "277"])
def test_only_the_owner_can_read_it(run, umask):
    command = ["sh", "-c", f'umask {umask}; exec "$0" late_fault', run.file("shared_runtime")]
    run_alone(run, *command)
    (folder,) = folders(run)
    assert {stat.S_IMODE(each.stat().st_mode) for each in (folder, folder.parent)} == {0o700}
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.iterdir()} == {0o600}


def test_runs_and_ranks_share_a_folder_that_counts_from_the_start(run):
    for rank in (0, 0, 1):
        run("fault_after_chdir", program="snapshots", RANK=rank, **SAVING)
    assert sorted(each.name.split("-")[-1] for each in folders(run)) == ["rank0", "rank0", "rank1"]


@pytest.mark.parametrize(
    "scenario",
    ["fault_never_collected", "fault_just_before_exit", "fault_then_exit_at_once", "fault_then_abort"],
)
def test_it_is_whole_however_the_fault_is_noticed(run, scenario):
    run(scenario, **SAVING)
    assert saved(run)["error"] == 700


def test_it_is_saved_before_the_abort_on_error(run):
    status, _, _ = run_alone(run, run.file("shared_runtime"), "late_fault", CUDATRACE_ON_ERROR="abort")
    assert status == -6 and saved(run)["error"] == 700


@pytest.mark.parametrize("ending", ["exit", pytest.param("abort", marks=unsanitized)])
def test_another_thread_that_ends_the_process_waits(run, ending):
    run("ended_while_saving", ending, program="snapshots", **SAVING)
    assert marks(saved(run)) == [101]


def test_a_killed_process_has_its_finding_and_no_snapshot_that_looks_whole(run):
    run("ended_while_saving", "kill", program="snapshots", **SAVING).only("gpu-fault")
    status, stdout, stderr = run.cudatrace("replay", "snapshots")
    assert status == 2 and re.search("unfinished|not finished|being written", stdout + stderr)


@pytest.mark.parametrize(
    ("setup", "reason"), [("touch snapshots", "Not a directory"), ("ulimit -f 1", "File too large")]
)
def test_a_folder_that_takes_nothing_gives_one_line(run, setup, reason):
    command = ["sh", "-c", f'{setup}; exec "$0" late_fault', run.file("shared_runtime")]
    status, stdout, stderr = run_alone(run, *command)
    assert (status, stdout) == (0, "cudaDeviceSynchronize() -> 700\n")
    assert re.findall(r"no snapshot was saved: cannot write in \S+: (.*)", stderr) == [reason]
    assert list(run.folder.glob("snapshots/*")) == []


@sim_only
@pytest.mark.parametrize(
    ("words", "settings", "reason"),
    [
        (["late_fault"], {"CUDASIM_REFUSE": "memory"}, "reading GPU memory was refused"),
        (["late_fault"], {"CUDATRACE_EVIDENCE": 0}, "cannot work with CUDATRACE_EVIDENCE=0"),
        (["copy_faults"], {}, "no kernel is among the suspects"),
        (["given_error_in_kernel", "214"], {}, "comes from the machine"),
    ],
)
def test_where_there_can_be_none_it_says_why(run, words, settings, reason):
    result = run(*words, **settings, **SAVING)
    assert reason in result.stderr and "cudatrace replay" not in result.stderr
    assert not (run.folder / "snapshots").exists()


@sim_only
def test_a_process_saves_one_fault(run):
    assert "only its first fault" in run("fault_on_each_side_of_reset", **SAVING).stderr
    assert len(folders(run)) == 1


@sim_only
def test_the_next_steps_can_be_pasted(run):
    words = [str(run.file("shared_runtime")), "given_error_in_kernel", "719", "it's $a b"]
    first = run(*words[1:]).only("gpu-fault")
    rerun, replay = re.findall(r"`cudatrace ([^`]*)`", first["fix"])
    assert shlex.split(rerun) == ["run", "--snapshot", "snapshots", "--", *words]
    assert replay == "replay snapshots"
    second = run(*words[1:], CUDATRACE_SNAPSHOT="my snapshots").only("gpu-fault")
    (folder,) = (run.folder / "my snapshots").iterdir()
    says(second, re.escape(f"`cudatrace replay '{folder}'`"), "`cudatrace run --guard -- ")


@sim_only
def test_the_next_step_keeps_the_guards_options(run):
    settings = {"CUDATRACE_GUARD": 1, "CUDATRACE_GUARD_SIDE": "start", "CUDATRACE_GUARD_RATE": "50%"}
    _, _, stderr = run_alone(
        run, run.file("shared_runtime"), "given_error_in_kernel", "719", CUDATRACE_SNAPSHOT="", **settings
    )
    assert "run --guard --guard-side start --guard-rate 0.5 --snapshot" in " ".join(stderr.split())


@sim_only
def test_the_report_repeats_neither_the_command_nor_the_folder(run):
    result = run("given_error_in_kernel", "719", "hunter2", CUDATRACE_SNAPSHOT="of Jane Doe")
    says(result.only("gpu-fault"), "hunter2", "Jane Doe")
    status, report, _ = run.cudatrace("report", "logs-1")
    assert status in (0, 1) and "`cudatrace run --guard -- COMMAND`" in report.replace("\\", "")
    assert "hunter2" not in report and "Doe" not in report
