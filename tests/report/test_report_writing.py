"""Findings reach their logs whatever the program does, and the logs never harm the program."""

import os
import resource
import shutil
import signal
import subprocess

import pytest
from report_harness import of_type


def summaries(records):
    return [each["summary"] for each in of_type(records, "finding")]


def test_nothing_is_written_before_cuda_is_used(shell):
    result = shell.steps(CUDATRACE_LOG="text.log", CUDATRACE_ATTRIBUTION="nonsense")
    assert (result.stderr, list(shell.folder.iterdir())) == ("", [])


def test_a_finding_is_text_and_json(shell):
    result = shell.steps("error=it broke", "descriptors=3")
    process, finding, summary = shell.log()
    assert result.returncode == 0
    assert result.stderr.startswith(f"cudatrace[{process['pid']}] error gpu-fault: it broke\n")
    [own] = [frame for frame in finding["stack"] if frame.get("own")]
    assert own["source"].endswith("// CAUSE")
    assert f"> publish   reporter.cpp:{own['line']}" in result.stderr
    assert (finding["number"], finding["thread"], summary["type"]) == (1, process["pid"], "summary")


def test_variables_come_from_an_allow_list(shell):
    shell.steps("begin", NCCL_DEBUG="INFO", HF_TOKEN="x", TRITON_API_KEY="x", TF_VAR_DB="x", LD_PRELOADED="x")
    assert set(shell.log()[0]["variables"]) - set(os.environ) == {"NCCL_DEBUG", "CUDATRACE_JSON"}


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK": 3, "WORLD_SIZE": 4, "SLURM_PROCID": 0, "SLURM_NTASKS": 1},
        {"OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 4},
        {"RANK": "captain", "SLURM_PROCID": 3, "SLURM_NTASKS": 4},
    ],
)
def test_the_rank_is_the_innermost_launchers(shell, variables):
    assert "rank 3" in shell.steps("error=x", **variables).stderr
    assert (shell.log()[0]["rank"], shell.log()[0]["world_size"]) == (3, 4)


def test_notes_are_hidden_unless_asked_for(shell):
    assert shell.steps("note=routine").stderr == ""
    assert summaries(shell.log()) == ["routine"]
    assert "note api-error: routine" in shell.steps("note=routine", CUDATRACE_NOTES=1).stderr


def test_text_hears_that_a_wait_has_ended(shell):
    assert "note hang: over" in shell.steps("warning=stuck", "end-wait=over", CUDATRACE_JSON="").stderr
    assert shell.steps("warning=stuck", "end-wait=over", CUDATRACE_SUPPRESS="kernel:scatter").stderr == ""


def test_repeats_are_counted_and_a_kill_keeps_the_magnitude(shell):
    assert "1,234 later calls failed from this one cause: x" in shell.steps("error=x", "repeat=1234").stderr
    assert of_type(shell.log(), "repeats")[-1]["count"] == 1235
    shell.steps("error=x", "repeat=1234", "raise=9", CUDATRACE_JSON="killed.jsonl")
    assert shell.log("killed.jsonl")[-1]["count"] == 1000


def test_threads_that_meet_one_error_write_it_once(shell):
    shell.steps("threads")
    assert sorted(summaries(shell.log())) == ["0", "1"]
    assert [each["count"] for each in of_type(shell.log(), "repeats")] == [4, 4]


def test_a_million_different_failures_give_a_small_log_that_has_the_later_error(shell):
    result = shell.steps("flood-notes=500000", "flood-errors=500000", "error=the real one")
    records = shell.log()
    assert (len(summaries(records)), summaries(records)[-1]) == (100 + 500 + 1, "the real one")
    assert records[-1]["dropped"] == 1_000_000 - 100 - 500
    assert result.stderr.count("only counted") == 1


def test_bad_options_get_one_line_each(shell):
    result = shell.steps(
        "begin", "begin", CUDATRACE_ATTRIBUTION="fast", CUDATRACE_JSNO="x", CUDATRACE_BUILD="b"
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (0, 2)
    assert "markers, sync or off" in result.stderr and "did you mean CUDATRACE_JSON?" in result.stderr


@pytest.mark.parametrize("variable", ["CUDATRACE_LOG", "CUDATRACE_JSON"])
@pytest.mark.parametrize("path", ["missing/log", ".", "/dev/full", "fifo"])
def test_an_unwritable_log_gets_one_line_and_the_finding_is_still_shown(shell, variable, path):
    os.mkfifo(shell.folder / "fifo")
    result = shell.steps("error=first", "error=second", **{variable: path})
    assert (result.returncode, result.stderr.count("cannot write to")) == (0, 1)
    assert variable in result.stderr and "first" in result.stderr and "second" in result.stderr


def test_a_file_size_limit_does_not_kill(shell):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = shell.steps("call=a", "error=x", "error=y", CUDATRACE_FLIGHT_RECORDER=1, preexec_fn=limit)
    assert result.returncode == 0
    assert "no flight recorder" in result.stderr and "File too large" in result.stderr


@pytest.mark.parametrize("size", ["64k", "700k"])
def test_a_full_disk_under_the_flight_recorder_does_not_kill(shell, size):
    (shell.folder / "disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={size} none disk"
    if not shutil.which("unshare") or shell.run(*private, mount).returncode != 0:
        pytest.skip("cannot mount a small file system")
    steps = [shell.reporter, "begin", "calls=5000", "finished=3000", "poll-on-threads", "error=still here"]
    settings = {"CUDATRACE_JSON": "disk/log.jsonl", "CUDATRACE_FLIGHT_RECORDER": 1, "CUDATRACE_TRACE": 1}
    result = shell.run(*private, f'{mount} && exec "$@"', "sh", *steps, **settings)
    assert result.returncode == 0
    assert "No space left" in result.stderr and "still here" in result.stderr
    assert ("no flight recorder" in result.stderr) == (size == "64k")


def test_a_relative_path_survives_chdir(shell):
    (shell.folder / "elsewhere").mkdir()
    shell.steps("chdir=elsewhere", "error=x")
    assert summaries(shell.log()) == ["x"]


def test_a_forked_child_has_its_own_log_and_numbers(shell):
    shell.steps("error=before", "fork=child", "error=after", CUDATRACE_JSON="%p.jsonl")
    logs = [of_type(shell.log(path.name), "finding") for path in shell.folder.iterdir()]
    numbered = sorted([(each["number"], each["summary"]) for each in log] for log in logs)
    assert numbered == [[(1, "before"), (2, "after")], [(1, "child")]]


def test_exec_adds_to_the_log_as_another_process(shell):
    shell.steps("error=before", "exec", "error=after", CUDATRACE_FLIGHT_RECORDER=1)
    first, second = of_type(shell.log(), "finding")
    assert first["pid"] == second["pid"] and first["process"] != second["process"]


def test_processes_can_share_one_log(shell):
    settings = {"CUDATRACE_JSON": "log.jsonl", "CUDATRACE_TRACE": 1}
    for writer in [
        shell.start(shell.reporter, "calls=100", "error=x", "calls=100", **settings) for _ in range(4)
    ]:
        writer.communicate()
    assert len(of_type(shell.log(), "call")) == 800
    assert "in all, 4 processes" in shell.report("log.jsonl")


@pytest.mark.parametrize("reader_is_gone", [True, False])
def test_a_broken_or_stalled_pipe_neither_kills_nor_blocks(shell, reader_is_gone):
    read_end, write_end = os.pipe()
    with open(read_end) as reader, open(write_end, "w") as writer:
        if reader_is_gone:
            reader.close()
        assert (
            shell.steps(
                "calls=5000", "error=x", CUDATRACE_JSON="", CUDATRACE_TRACE=1, stderr=writer
            ).returncode
            == 0
        )


def test_a_closed_stderr_loses_only_the_text(shell):
    assert shell.steps("close-stderr", "error=x", "descriptors=2").returncode == 0
    assert summaries(shell.log()) == ["x"]


def test_a_data_file_on_descriptor_2_is_left_alone(shell):
    assert shell.steps("close-stderr", "open=weights.bin", "error=x").returncode == 0
    assert (shell.folder / "weights.bin").read_bytes() == b""


def test_suppressions_from_a_file_as_windows_saves_it(shell):
    (shell.folder / "rules").write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n  HANG : module : libdemo  # slow\r\n")
    result = shell.steps("warning=hidden", "error=shown", CUDATRACE_SUPPRESS_FILE="rules")
    assert "hidden" not in result.stderr and "ignoring" not in result.stderr
    assert (summaries(shell.log()), shell.log()[-1]["suppressed"]) == (["shown"], 1)
    assert "No such file" in shell.steps("begin", CUDATRACE_SUPPRESS_FILE="missing").stderr


def test_abort_at_the_first_error(shell):
    result = shell.steps("warning=slow", "error=first", "error=second", CUDATRACE_ON_ERROR="abort")
    assert (result.returncode, summaries(shell.log())) == (-signal.SIGABRT, ["slow", "first"])


def test_stop_at_the_first_error_only(shell):
    process = shell.start(shell.reporter, "error=first", "error=second", CUDATRACE_ON_ERROR="stop")
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    process.send_signal(signal.SIGCONT)
    _, stderr = process.communicate(timeout=60)
    assert f"gdb -p {process.pid}" in stderr and "second" in stderr


def test_stop_traps_into_a_debugger(shell):
    if not shutil.which("gdb") or "exited normally" not in subprocess.getoutput(
        "gdb -nx -batch -ex run /bin/true"
    ):
        pytest.skip("needs gdb, and leave to use it")
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "-ex", "backtrace", "--args", shell.reporter, "error=x"]
    output = shell.run(*gdb, CUDATRACE_ON_ERROR="stop").stdout
    assert "SIGTRAP" in output and "reporter.cpp" in output


def test_a_trace_without_a_json_log_is_text_with_a_table(shell):
    steps = ["call=cudaMalloc", "call=cudaMallocHost", "call=cudaFree"]
    result = shell.steps(
        *steps,
        CUDATRACE_JSON="",
        CUDATRACE_TRACE=1,
        CUDATRACE_TRACE_CALLS="malloc",
        CUDATRACE_TRACE_SKIP="*host",
    )
    call, _, heading, row = result.stderr.splitlines()
    assert call.endswith("cudaMalloc(size=8) = 0 <1 ns>")
    assert (heading.split()[1], row.split()[2], row.split()[-1]) == ("calls", "1", "cudaMalloc")


def test_calls_past_the_cap_are_still_counted_and_findings_still_written(shell):
    result = shell.steps("calls=1000", "error=x", CUDATRACE_TRACE=1, CUDATRACE_TRACE_MAX_SIZE="4K")
    lines = [line for line in (shell.folder / "log.jsonl").read_bytes().splitlines(True) if b'"call"' in line]
    assert 3800 < sum(map(len, lines)) <= 4096
    assert of_type(shell.log(), "totals")[0]["unlisted"] == 1000 - len(lines)
    assert summaries(shell.log()) == ["x"] and result.stderr.count("only counted") == 1
    assert " 1,000 " in shell.cudatrace("calls", "log.jsonl").stdout
