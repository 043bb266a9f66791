"""`cudatrace calls`, `timeline` and `diff`."""

import json
import shutil

import pytest
from made_up_logs import Process


def test_the_table_adds_up_all_processes(shell):
    job = [Process(rank).call("cudaFree").call("cudaMalloc").call("cudaMalloc", code=2) for rank in range(3)]
    logs = shell.write_logs(job)
    rows = [line.split() for line in shell.cudatrace("calls", logs).stdout.splitlines()[1:]]
    assert [row[:4] + row[-1:] for row in rows] == [
        ["12", "µs", "6", "3", "cudaMalloc"],
        ["6", "µs", "3", "0", "cudaFree"],
    ]
    assert len(shell.cudatrace("calls", "--list", logs).stdout.splitlines()) == 9


def test_a_log_without_a_trace_says_how_to_get_one(shell):
    result = shell.cudatrace("calls", shell.write_logs([Process()]))
    assert result.returncode == 2 and "--trace" in result.stderr


@pytest.fixture
def timeline(shell):
    # Ranks 0 and 8 have one pid, on different hosts.
    late = Process(8, started_us=1_700_000_001_000_000).call("cudaMalloc", size='"8"').finding("gpu-fault", 2)
    logs = shell.write_logs([Process(0).call("cudaFree"), late])
    assert shell.cudatrace("timeline", logs, "--out", "timeline.json").returncode == 0
    return shell.folder / "timeline.json"


def test_the_timeline_has_one_clock_and_a_track_for_each_process(timeline):
    events = {event["name"]: event for event in json.loads(timeline.read_text())["traceEvents"]}
    free, malloc, fault = events["cudaFree"], events["cudaMalloc"], events["error gpu-fault"]
    assert (free["ts"], malloc["ts"], malloc["dur"], fault["ts"]) == (1000, 1_001_000, 2, 3_000_000)
    assert free["pid"] != malloc["pid"] == fault["pid"] and free["tid"] != malloc["tid"]
    assert (malloc["args"]["size"], fault["args"]["place"]) == ('"8"', "train.py:6")


@pytest.mark.skipif(
    not shutil.which("trace_processor_shell"), reason="needs Perfetto's trace_processor_shell"
)
def test_perfetto_opens_the_timeline(shell, timeline):
    (shell.folder / "query").write_text("select name, dur from slice order by ts")
    rows = shell.run("trace_processor_shell", "-q", "query", timeline).stdout.strip().splitlines()
    assert rows[1:] == ['"cudaFree",2000', '"cudaMalloc",2000', '"error gpu-fault",0']


def diff(shell, good, bad):
    return shell.cudatrace("diff", shell.write_logs([good], "good"), shell.write_logs([bad], "bad"))


def test_addresses_polls_and_thread_order_are_no_difference(shell):
    good = Process().call("cudaFree", ptr="0x7f00").call("cudaEventQuery").call("cuInit", thread=1)
    bad = Process().call("cuInit", thread=5).call("cudaEventQuery", code=600).call("cudaFree", ptr="0x7fab0")
    result = diff(shell, good, bad)
    assert result.returncode == 0 and "No differences" in result.stdout


def test_diff_shows_machine_libraries_variables_and_the_first_diverging_call(shell):
    good = Process().add("driver", path="/lib/libcuda.so.1", cuda_version=13000)
    good.add("library", path="/opt/libcublas.so.13").add("library", path="/opt/libsame.so")
    good.call("cuInit").call("cudaMalloc", size="8").call("cudaMemset").call("cudaFree").exit()
    bad = Process(variables={"CUDA_VISIBLE_DEVICES": ""}).add(
        "driver", path="/lib/libcuda.so.1", cuda_version=12040
    )
    bad.add("library", path="/home/ada/libcublas.so.13").add("library", path="/opt/libsame.so")
    bad.call("cuInit").call("cudaMalloc", size="0").call("cudaMemset", code=1).finding("api-error", 1)
    result = diff(shell, good, bad)
    assert result.returncode == 1 and "libsame" not in result.stdout
    for part in (
        "  error api-error\n    A (none)\n",
        "  driver\n    A CUDA 13.0, /lib/libcuda.so.1\n    B CUDA 12.4, /lib/libcuda.so.1\n",
        "    A /opt/libcublas.so.13\n    B ~/libcublas.so.13\n",
        "  CUDA_VISIBLE_DEVICES\n    A (none)\n    B (empty)\n",
        "      cudaMalloc(size=8) = 0\n    A cudaMemset() = 0\n    B cudaMemset() = 1\n",
        "other arguments\n    A cudaMalloc(size=8) = 0\n    B cudaMalloc(size=0) = 0\n",
    ):
        assert part in result.stdout


def test_a_run_that_stops_short_diverges_there(shell):
    result = diff(shell, Process().call("cuInit").call("cudaFree"), Process().call("cuInit"))
    assert "    A cudaFree() = 0\n    B (no more calls)\n" in result.stdout


def test_the_end_of_a_capped_trace_is_no_divergence(shell):
    capped = Process().call("cuInit").add("totals", unlisted=1, calls=[])
    result = diff(shell, Process().call("cuInit").call("cudaFree"), capped)
    assert "diverges" not in result.stdout and "--trace-max-size" in result.stderr
