"""`--json` of `cudatrace report`, `calls` and `diff`."""

import json

from made_up_logs import Process
from report_harness import validator


def document(shell, *words, status=0):
    result = shell.cudatrace(*words, "--json")
    assert result.returncode == status, result.stderr
    document = json.loads(result.stdout)
    assert document.pop("schema") == 1
    assert document.pop("version") in shell.cudatrace("--version").stdout
    return document


def test_the_report_has_the_cause_first_and_groups_its_echoes(shell):
    job = [Process(rank).finding("api-error", 5, line=9) for rank in (0, 1)]
    job.append(Process(2).finding("gpu-fault", 1, summary='a "quoted"\x1b[0m name').exit())
    report = document(shell, "report", shell.write_logs(job))
    cause, echo = report["findings"]
    assert (cause["id"], cause["place"], cause["summary"]) == (
        "gpu-fault",
        "train.py:6",
        'a "quoted"\x1b[0m name',
    )
    assert report["processes"][cause["first_process"]] == {
        "pid": 4002,
        "rank": 2,
        "host": "<host1>",
        "exited": True,
    }
    assert (echo["count"], [report["processes"][index]["rank"] for index in echo["processes"]]) == (2, [0, 1])


def test_the_report_tells_which_rank_differs_in_a_hang(shell):
    job = [Process(rank).finding("hang", 60, line=9 if rank == 1 else 6) for rank in range(3)]
    states = document(shell, "report", shell.write_logs(job))["rank_states"]
    assert [each["ranks"] for each in states] == [[1], [0, 2]]


def test_the_report_has_the_last_moments_of_a_killed_process(shell):
    shell.cudatrace(
        "run", "--out", "out", "--", shell.reporter, "begin", "launch=stuck", "enter=cuInit", "raise=9"
    )
    report = document(shell, "report", "out")
    (moments,) = report["last_moments"]
    assert (moments["calls"][-1]["name"], moments["calls"][-1]["code"]) == ("cuInit", None)
    assert [(work["name"], work["place"]) for work in moments["work"]] == [("stuck", "train.py:6")]
    assert (report["runs"][0]["signal"], report["runs"][0]["exit_code"]) == (9, None)


def test_calls_gives_totals_or_the_log_s_own_lines(shell):
    job = [Process(rank).call("cudaMalloc", size="8").call("cudaMalloc", code=2) for rank in range(2)]
    logs = shell.write_logs(job)
    total = {"name": "cudaMalloc", "count": 4, "failed": 2, "total_ns": 8000, "longest_ns": 2000}
    assert document(shell, "calls", logs) == {"calls": [total]}
    listed = [
        json.loads(line) for line in shell.cudatrace("calls", "--list", "--json", logs).stdout.splitlines()
    ]
    assert listed == [record for process in job for record in process.records[1:]]
    validator().validate(listed[0])


def test_diff_gives_differences_and_divergences(shell):
    good = Process().call("cudaMalloc", size="8").call("cudaFree")
    bad = Process().add("library", path="/home/ada/libcublas.so.13").call("cudaMalloc", size="0")
    logs = shell.write_logs([good], "good"), shell.write_logs([bad], "bad")
    result = document(shell, "diff", *logs, status=1)
    library = {"topic": "libraries", "name": "libcublas.so.13", "a": [], "b": ["~/libcublas.so.13"]}
    assert result["differences"] == [library]
    assert [
        (each["arguments_only"], each["call"], each["a"], each["b"]) for each in result["divergences"]
    ] == [
        (False, 2, "cudaFree() = 0", None),
        (True, 1, "cudaMalloc(size=8) = 0", "cudaMalloc(size=0) = 0"),
    ]
    same = document(shell, "diff", logs[0], logs[0])
    assert same == {"differences": [], "calls_compared": True, "divergences": []}
