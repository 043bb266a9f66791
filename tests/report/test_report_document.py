"""`cudatrace report`: the cause first, fit for a public issue, from logs in any state."""

import random
import re
import shutil
import subprocess

import pytest
from made_up_logs import Process, python_stack
from report_harness import HERE, read_log

SAMPLE = HERE / "format-1.jsonl"


def headline(report):
    return report.splitlines()[0]


def outside_code(markdown):
    """What GitHub would read as Markdown or HTML."""
    text = re.sub(r"(?ms)^(`{3,})text\n.*?^ {0,3}\1`*$", "", markdown)
    return re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", text)


def test_the_first_failure_stands_ahead_of_its_echoes(shell):
    job = [Process(rank).finding("gpu-fault", 9, line=40, kernel="ncclDevKernel") for rank in range(16)]
    # Its own clock reads later, but it started a minute earlier.
    job[11] = Process(11, started_us=1_699_999_940_000_000).finding("gpu-fault", 65, kernel="scatter")
    report = shell.report(shell.write_logs(job))
    assert headline(report) == "## `gpu-fault` at `train.py:6` in rank 11"
    assert report.count("train.py:40") == 1
    assert "in all, ranks 0-10, 12-15; 4 s after" in report
    assert "clocks" not in report


def test_a_close_race_between_hosts_is_admitted(shell):
    job = [Process(0).finding("gpu-fault", 5), Process(8).finding("gpu-fault", 5.01, line=9)]
    assert "depends on their clocks" in shell.report(shell.write_logs(job))


def test_a_later_run_is_no_echo_but_a_slow_rank_may_be(shell):
    first = Process(0).finding("gpu-fault", 5)
    late = Process(1, started_us=1_700_000_010_000_000).finding("hang", 60, line=9)
    assert "echo" in shell.report(shell.write_logs([first, late]))
    assert "echo" not in shell.report(shell.write_logs([first], "monday"), shell.write_logs([late], "friday"))


def test_each_command_has_its_own_ending(shell):
    process = Process()
    for name, status in [("a", 1), ("a", 1), ("b", 0), ("c", 1)]:
        process.add("run", command=[name], host="node0", exit_code=status)
    endings = re.findall(r"(?m)^\$ (\w)\nexited with status (\d)", shell.report(shell.write_logs([process])))
    assert endings == [("a", "1"), ("b", "0"), ("c", "1")]


def test_neither_a_wait_nor_a_survived_failure_is_the_cause(shell):
    job = [
        Process(0).finding("hang", 2, line=9),
        Process(1).finding("api-error", 1, line=2).finding("gpu-fault", 3),
    ]
    assert headline(shell.report(shell.write_logs(job))) == "## `gpu-fault` at `train.py:6` in rank 1"


def test_a_failure_that_the_launcher_survived_is_not_the_cause(shell):
    launcher = Process(started_us=1_699_999_990_000_000).finding("driver-unavailable", 1)
    assert "in rank 1" in headline(
        shell.report(shell.write_logs([launcher, Process(1).finding("gpu-fault", 3)]))
    )


def test_a_data_set_in_the_folder_stays_out(shell):
    logs = shell.write_logs([Process()])
    (logs / "chats.jsonl").write_text('{"type":"message","text":"private"}\n')
    assert "private" not in shell.report(logs)


def test_what_was_taken_back_is_no_finding(shell):
    process = (
        Process().finding("out-of-memory", 1).finding("out-of-memory", 2, severity="note", supersedes=[1])
    )
    assert headline(shell.report(shell.write_logs([process.exit()]))) == "## No CUDA error or warning"


def waiting(rank, **keys):
    return Process(rank, world_size=8).finding(
        "hang", 60, **{"kernel": "ncclAllReduce", "launch": 70, **keys}
    )


@pytest.mark.parametrize(
    "odd_one, state",
    [
        (waiting(5, kernel="ncclBroadcast", line=9), "waiting for ncclBroadcast from train.py:9"),
        (waiting(5, launch=69), "waiting for ncclAllReduce from train.py:6, launch #69"),
        (Process(5), "reported no wait"),
        (waiting(5).finding("hang", 61, severity="note"), "reported no wait"),
        (Process(5).exit(), "had exited"),
        (None, "has no log"),
    ],
)
def test_a_hang_names_the_rank_that_differs(shell, odd_one, state):
    job = [waiting(rank) for rank in range(8) if rank != 5] + ([odd_one] if odd_one else [])
    report = shell.report(shell.write_logs(job))
    assert headline(report) == "## The job hangs, and rank 5 differs"
    assert re.search(rf"rank 5 +{state}.*\nranks 0-4, 6-7 +waiting for ncclAllReduce", report)


def test_no_rank_is_blamed_when_all_wait_alike(shell):
    report = shell.report(shell.write_logs(waiting(rank) for rank in range(8)))
    assert "differs" not in report and "All ranks wait in the same place" in report
    assert "rank 0" not in headline(report)


def test_a_wait_that_ended_is_not_called_a_hang(shell):
    job = [
        waiting(0).finding("hang", 70, severity="note", summary="it ended after 70 s").exit(),
        Process(1).exit(),
    ]
    report = shell.report(shell.write_logs(job))
    assert "job hangs" not in report
    assert re.search("later +it ended after 70 s", report)


def test_the_setup_says_which_ranks_differ(shell):
    job = [
        Process(rank).add("driver", path="/lib/libcuda.so.1", cuda_version=12040 if rank == 2 else 13000)
        for rank in range(4)
    ]
    report = shell.report(shell.write_logs(job))
    assert re.search(r"\[ranks 0-1, 3]\ndriver +CUDA 12.4, /lib/libcuda.so.1  \[rank 2]", report)


def test_text_from_the_program_stays_text(shell):
    text = "EVIL\n```\n</details><img src=x> @EVIL ` \x1b[2J"
    stack = [{**python_stack(1, text)[0], "file": text, "function": text}]
    process = Process(0, command=[text], host=text, variables={text: text}).add("library", path=text)
    process.finding(text, 1, summary=text, kernel=text, stack=stack).finding("hang", 2, fix=text, kernel=text)
    report = shell.report(shell.write_logs([process.add("message", text=text), Process(1)]), "--no-redact")
    assert "EVIL" in report and "\x1b" not in report
    assert "EVIL" not in outside_code(report) and "<img" not in outside_code(report)


def test_a_huge_job_fits_an_issue_and_keeps_every_part(shell):
    job = []
    for rank in range(20):
        process = Process(
            rank, variables={f"NCCL_{n}": f"{rank}" * 300 for n in range(20)}, command=["x" * 9000]
        )
        stack = python_stack(rank) + [{"function": "f" * 200, "module": "m" * 100}] * 200
        for n in range(10):
            details = [{"label": "row", "text": "é" * 3000}] * 10
            process.finding("gpu-fault", rank + n, kernel=f"k{n}" * 9000, stack=stack, details=details)
            process.add("library", path=f"/{rank}/{n}" * 100, package=f"p{rank}{n}" * 20, package_version="1")
        job.append(process)
    report = shell.report(shell.write_logs(job))
    assert len(report.encode()) < 65536
    assert report.count("<details>") == report.count("</details>")
    for part in (
        "Mend it.",
        "other findings",
        "### Machine",
        "CUDA libraries",
        "Python packages",
        "Variables",
        "Made by",
    ):
        assert part in report


def test_a_log_of_the_first_format_opens(shell):
    """The sample is never regenerated: every later release must read it."""
    read_log(SAMPLE)
    report = shell.report(SAMPLE)
    assert headline(report).startswith("## `gpu-fault` at `plugin.cu:22`")
    assert "sm_90" in report and "CUDA 13.0" in report
    assert "cudaDeviceSynchronize" in shell.cudatrace("calls", SAMPLE).stdout


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: "Here is my log:\n\n```json\n" + text.replace("\n", "  \n\n> ") + "```\n",
        lambda text: text.replace('"stack":[', '"new": [{}], "stack": [') + '{"type":"future"}\n',
        lambda text: text + text,
    ],
)
def test_a_pasted_log_gives_the_same_report(shell, change):
    (shell.folder / "pasted.txt").write_bytes(change(SAMPLE.read_text()).encode())
    assert shell.report("pasted.txt") == shell.report(SAMPLE)


def test_a_cut_line_costs_only_itself(shell):
    cut = Process(0).finding("gpu-fault", 2).finding("hang", 3).text()[:-30]
    result = shell.cudatrace("report", "-", feed=cut + Process(1).finding("bad-launch", 1).text())
    assert headline(result.stdout) == "## `bad-launch` at `train.py:6` in rank 1"
    assert "gpu-fault" in result.stdout and "1 line of the logs cut off" in result.stdout


def test_a_cut_finding_is_not_called_no_error(shell):
    cut = Process(0).finding("gpu-fault", 2).text()[:-30]
    assert "part of the logs that can be read" in headline(shell.cudatrace("report", "-", feed=cut).stdout)


def test_damaged_logs_never_crash(shell):
    generator = random.Random(1)
    junk = ["null", "-1", "1e99", "18446744073709551615", "2147483647", '""', "[]", "{}", "[[0]]", "true"]
    for _ in range(25):
        text = re.sub(
            r'(?<=":)(\d+|"[^"\\]*")',
            lambda value: generator.choice(junk) if generator.random() < 0.1 else value[0],
            SAMPLE.read_text() + waiting(1).text(),
        )
        (shell.folder / "damaged").write_text(text)
        for words in (["report"], ["timeline"], ["calls"], ["diff", SAMPLE]):
            assert shell.cudatrace(*words, "damaged").returncode in (0, 1, 2), text


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "no cudatrace records"),
        (b"cudatrace[12] error gpu-fault: the text log\n", "CUDATRACE_JSON"),
        (Process().text().encode("utf-16"), "UTF-8"),
        (Process(schema=2, version="9.0").text().encode(), "Upgrade"),
    ],
)
def test_what_is_not_a_log_is_refused(shell, content, message):
    (shell.folder / "input").write_bytes(content)
    (shell.folder / "report.md").write_text("kept")
    result = shell.cudatrace("report", "input", "--out", "report.md")
    assert result.returncode == 2 and message in result.stderr
    assert (shell.folder / "report.md").read_text() == "kept"


def test_a_log_is_never_overwritten(shell):
    shutil.copy(SAMPLE, shell.folder / "log.jsonl")
    assert shell.cudatrace("report", ".", "--out", "log.jsonl").returncode == 2
    assert (shell.folder / "log.jsonl").read_text() == SAMPLE.read_text()


def test_a_stripped_stack_is_resolved_later(shell):
    (shell.folder / "debug").mkdir()
    subprocess.run(
        ["objcopy", "--only-keep-debug", shell.reporter, shell.folder / "debug/closed.debug"], check=True
    )
    subprocess.run(["strip", "-o", shell.folder / "closed", shell.reporter], check=True)
    shell.run("./closed", "error=x", CUDATRACE_JSON="log.jsonl")
    (shell.folder / "closed").unlink()
    report = shell.report("log.jsonl")
    assert "closed+0x" in headline(report) and "closed has build id" in report
    assert "reporter.cpp:" in headline(shell.report("log.jsonl", "--debug-dir", "debug"))
    assert (
        "no file in . has the build id" in shell.cudatrace("report", "log.jsonl", "--debug-dir", ".").stderr
    )


@pytest.mark.parametrize("number", [6, 9, 11])
def test_the_last_calls_and_launches_outlive_a_signal(shell, number):
    steps = [
        "begin",
        "finished=3000",
        "launch=void demo::stuck<int>(int)",
        "enter=cuStreamSynchronize",
        "fork=x",
    ]
    shell.steps(*steps, "poll-on-threads", f"raise={number}", CUDATRACE_FLIGHT_RECORDER=1)
    report = shell.report(".")
    assert "cuStreamSynchronize had not returned" in report and "cudaEventQuery = 0" in report
    assert "launch #3001 stuck<int> on GPU 0, default stream, from train.py:6" in report
    assert "#3000" not in report and "callOfChild" not in report
    assert len(list(shell.folder.glob("*.flight"))) == 1, "the child, which ended normally, leaves none"
