"""The verdict follows how the program ended."""

import json
import struct

import pytest
from made_up_logs import Process, python_stack, run_ending

HANDLED = "a retry got 2 GiB"


def headline(shell, *job):
    return shell.report(shell.write_logs(job)).splitlines()[0]


def retried(rank=None):
    return Process(rank).finding("out-of-memory", 1, line=3).add("handled", 2, finding=1, how=HANDLED)


def forgiven():
    return retried().finding("out-of-memory", 99, line=3, severity="note", supersedes=[1]).exit(0)


def under_run(shell, process, script):
    """Has `cudatrace run` find a made-up log where its command would have written one."""
    (shell.folder / "made-up").write_text(process.text())
    script = f"cp made-up out/log-x.jsonl; {script}"
    return shell.cudatrace("run", "--out", "out", "--error-exitcode", 42, "--", "sh", "-c", script)


@pytest.mark.parametrize("process", [forgiven(), retried()], ids=["exit", "_exit"])
def test_a_handled_error_is_listed_apart_after_a_clean_end(shell, process):
    result = under_run(shell, process, "true")
    assert result.returncode == 0
    assert "0 errors and 0 warnings in 1 process, and 1 failure that the program handled" in result.stderr
    report = (shell.folder / "out/report.md").read_text()
    assert report.startswith("## No CUDA error or warning")
    assert (
        report.count("out-of-memory") == 1 and "out-of-memory at train.py:3" in report and HANDLED in report
    )
    document = json.loads(shell.report("out", "--json"))
    [handled] = document["handled"]
    assert (document["findings"], handled["how"], handled["severity"]) == ([], HANDLED, "note")


def test_a_handled_error_is_not_forgiven_after_a_bad_end(shell):
    result = under_run(shell, retried().exit(1), "exit 1")
    assert result.returncode == 42
    assert "verdict: the command exited with status 1, after it had handled out-of-memory" in result.stderr


def test_a_handled_error_ranks_behind_what_ended_the_program(shell):
    process = Process().finding("bad-launch", 1).finding("out-of-memory", 2, line=3)
    process.add("handled", 3, finding=2, how=HANDLED)
    assert headline(shell, process.exit(1)) == "## `bad-launch` at `train.py:6`"


def test_an_unchecked_error_stands_after_a_clean_end(shell):
    assert under_run(shell, Process().finding("bad-launch", 1).exit(0), "true").returncode == 42


def test_the_last_of_many_errors_leads_and_the_lists_are_bounded(shell):
    process = Process()
    for line in range(1, 1501):
        process.finding("bad-launch", line / 100, line=line)
    logs = shell.write_logs([process.exit(1)])
    report = shell.report(logs)
    assert report.startswith("## `bad-launch` at `train.py:1500`") and "1,499 other findings" in report
    assert "train.py:1499" in report and "Made by" in report
    document = json.loads(shell.report(logs, "--json"))
    assert (document["findings"][0]["place"], document["left_out"]) == ("train.py:1500", 500)


def test_of_errors_that_differ_only_in_numbers_the_last_is_shown(shell):
    process = Process().finding("bad-launch", 1, summary="2000 threads")
    process.finding("bad-launch", 2, summary="4000 threads")
    assert "4000 threads" in shell.report(shell.write_logs([process.exit(1)]))


def test_a_lasting_error_explains_those_after_it(shell):
    process = (
        Process().finding("bad-launch", 1, line=2).finding("gpu-fault", 2).finding("api-error", 3, line=9)
    )
    assert headline(shell, process.exit(1)) == "## `gpu-fault` at `train.py:6`"


def test_a_fault_that_the_program_got_over_did_not_end_it(shell):
    process = Process().finding("gpu-fault", 1, line=2).finding("out-of-memory", 2, line=9)
    assert headline(shell, process.exit(1)) == "## `out-of-memory` at `train.py:9`"


def test_an_error_that_the_last_one_names_stays_visible(shell):
    earlier = {"role": "earlier", "text": "no room. It may be the cause.", "stack": python_stack(2)}
    process = Process().finding("out-of-memory", 1, line=2, summary="no room", fix="Ask for less.")
    report = shell.report(shell.write_logs([process.finding("bad-pointer", 2, related=[earlier]).exit(1)]))
    assert report.startswith("## `bad-pointer`") and "Ask for less." in report.partition("<details>")[0]


def test_an_exception_leads_with_its_line(shell):
    process = (
        Process().finding("bad-device", 1, line=4).raises("KeyError", 5, line=9, text="no 'hunter2'").exit(1)
    )
    logs = shell.write_logs([process])
    report = shell.report(logs)
    assert report.startswith("## `KeyError` at `train.py:9`\n\n```text\nKeyError: no ")
    assert "bad-device" in report
    document = shell.report(logs, "--json")
    assert "hunter2" not in report + document and "hunter2" in shell.report(logs, "--no-redact")
    assert (json.loads(document)["exception"]["leads"], json.loads(document)["headline"]) == (
        True,
        "KeyError at train.py:9",
    )


NOTICED = [{"role": "noticed by", "stack": python_stack(9)}]


@pytest.mark.parametrize(
    "error, exception, leader",
    [
        ({"name": "gpu-fault"}, {}, "gpu-fault"),
        ({"name": "bad-launch"}, {"line": 6}, "bad-launch"),
        ({"name": "stale-error", "related": NOTICED}, {}, "stale-error"),
        ({"name": "out-of-memory"}, {"text": "CUBLAS_STATUS_ALLOC_FAILED"}, "out-of-memory"),
        ({"name": "bad-launch"}, {"text": "found two devices, cuda:0 and cpu"}, "RuntimeError"),
        ({"name": "bad-launch"}, {"text": "no barracuda"}, "RuntimeError"),
    ],
)
def test_an_exception_yields_only_to_the_error_behind_it(shell, error, exception, leader):
    process = Process().finding(seconds=1, **error).raises("RuntimeError", 5, **{"line": 9, **exception})
    report = shell.report(shell.write_logs([process.exit(1)]))
    assert report.startswith(f"## `{leader}`") and "RuntimeError" in report.partition("### ")[0]


@pytest.mark.parametrize("line, leader", [(3, "out-of-memory"), (9, "OutOfMemoryError")])
def test_an_error_is_not_handled_by_the_exception_that_it_raised(shell, line, leader):
    process = retried().raises("OutOfMemoryError", 5, line=line, text="CUDA out of memory")
    assert headline(shell, process.exit(1)).startswith(f"## `{leader}`")


@pytest.mark.parametrize(
    "seconds, expected",
    [(2, "`KeyError` at `train.py:6` in rank 1"), (4, "`api-error` at `train.py:6` in rank 2")],
)
def test_the_rank_that_failed_first_leads(shell, seconds, expected):
    launcher = Process().raises("ChildFailedError", 1).exit(1)
    job = [launcher, Process(1).raises("KeyError", seconds).exit(1), Process(2).finding("api-error", 3)]
    assert headline(shell, *job) == "## " + expected


def test_a_launchers_exception_never_leads(shell):
    launcher = Process().raises("ChildFailedError", 1).exit(1)
    assert headline(shell, launcher, Process(1), run_ending(exit_code=1)).startswith("## The command exited")


def test_ctrl_c_does_not_hide_a_hang(shell):
    process = Process().finding("hang", 60).raises("KeyboardInterrupt", 70)
    assert headline(shell, process, run_ending(signal=2)) == "## `hang` at `train.py:6`"


@pytest.mark.parametrize(
    "job",
    [
        [Process().exit(3)],
        [Process().exit(), run_ending(exit_code=3)],
        [Process().exit(0), run_ending(exit_code=3)],
        [Process().finding("slow-jit", 1, severity="warning").exit(3)],
    ],
)
def test_a_failed_run_is_no_all_clear(shell, job):
    assert "exited with status 3" in headline(shell, *job)


def test_a_missing_library_is_not_blamed_on_sudo(shell):
    result = under_run(shell, Process().finding("library-missing", 1, severity="warning").exit(0), "true")
    assert result.returncode == 0 and "sudo" not in result.stderr
    assert (shell.folder / "out/report.md").read_text().startswith("## `library-missing`")


def with_flight(shell, job, calls):
    """The first process's recorder, in the first layout, with calls of (seconds, name, code)."""
    logs = shell.write_logs(job)
    entries = b"".join(
        struct.pack("<QQii56s", 2 * n + 3, int(seconds * 1e9), 1, code, name.encode())
        for n, (seconds, name, code) in enumerate(calls)
    )
    (logs / "0.flight").write_bytes((b"ctfligh1".ljust(64, b"\0") + entries).ljust(606_272, b"\0"))
    return shell.report(logs).splitlines()[0]


@pytest.mark.parametrize(
    "later_call, ending, is_blamed",
    [
        ("cudaGetErrorString", {"signal": 6}, True),
        ("cudaGetErrorString", {"exit_code": 134}, True),
        ("cudaMalloc", {"signal": 6}, False),
        ("cudaGetErrorString", {"signal": 9}, False),
        ("cudaGetErrorString", {"exit_code": 0}, False),
    ],
)
def test_a_routine_failure_just_before_a_crash_is_the_probable_error(shell, later_call, ending, is_blamed):
    call = {"name": "cudaEventQuery", "arguments": {}, "code": 600}
    process = Process(flight_file="0.flight").finding("api-error", 1, severity="note", call=call)
    line = with_flight(
        shell, [process, run_ending(**ending)], [(1, "cudaEventQuery", 600), (2, later_call, 0)]
    )
    assert (line == "## Probably `api-error` at `train.py:6`") == is_blamed, line


def test_a_rank_that_went_on_until_it_was_killed_did_not_fail_first(shell):
    job = [
        Process(0, flight_file="0.flight").finding("bad-device", 1),
        Process(1).raises("KeyError", 50).exit(1),
    ]
    assert with_flight(shell, job, [(51, "cudaEventQuery", 0)]).startswith("## `KeyError`")


def test_folded_details_and_the_device_stack_are_there_to_open(shell):
    details = [{"label": "registers", "text": "forty", "folded": True}]
    device_stack = [{"function": "lookup", "file": "table.cuh", "line": 8, "owner": "user"}]
    process = Process().finding("gpu-fault", 1, details=details, device_stack=device_stack)
    shown, _, folded = shell.report(shell.write_logs([process])).partition("<details>")
    assert "forty" not in shown and "forty" in folded and "table.cuh:8" in folded
