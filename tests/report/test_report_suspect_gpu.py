"""A report of several runs says when their faults keep to one GPU."""

import json

import pytest
from made_up_logs import Process

HINT = "the first fault was on the same GPU"
GPUS = range(4)


def uuid(gpu):
    return f"GPU-{gpu:08x}-aaaa-bbbb-cccc-dddddddddddd"


def process(run, rank, visible=GPUS):
    made = Process(rank, started_us=1_700_000_000_000_000 + run * 3_600_000_000)
    made.id = made.records[0]["process"] = f"{run}-{rank}"
    for ordinal, gpu in enumerate(visible):
        made.add("device", ordinal=ordinal, name="H100", uuid=uuid(gpu), major=9, minor=0, memory_bytes=1)
    return made


def fault(made, device, line, seconds=5):
    shape = {"stream": "default stream", "grid": [1, 1, 1], "block": [1, 1, 1], "shared_bytes": 0}
    launch = {} if device is None else {"configuration": {"device": device, **shape}}
    return made.finding("gpu-fault", seconds, line=line, **launch)


def job(run, rank, line, visible=GPUS, known=True):
    """Four ranks, each on the GPU of its number. One faults, and the next one's fault echoes it."""
    ranks = [process(run, each, visible) for each in range(4)]
    fault(ranks[rank], rank if known else None, line)
    fault(ranks[(rank + 1) % 4], (rank + 1) % 4, 40, seconds=6)
    return ranks


def job_with_suspects(run, rank, line, devices):
    ranks = [process(run, each) for each in range(4)]
    suspects = [{"text": "a kernel", "stack": [], "device": device} for device in devices]
    ranks[rank].finding("gpu-fault", 5, line=line, suspects=suspects)
    return ranks


def alone(run, gpu, line=None):
    made = process(run, None, [gpu])
    return [made.exit() if line is None else fault(made, None, line)]


@pytest.mark.parametrize(
    "processes",
    [
        pytest.param(job(0, 2, 6) + job(1, 2, 9), id="other code"),
        pytest.param(job(0, 2, 6) + job(1, 1, 6, visible=[3, 2, 1, 0]), id="another rank"),
        pytest.param(job(0, 2, 6) + job(1, 0, 7, known=False) + job(2, 2, 9), id="one run does not tell"),
        pytest.param(job(0, 2, 6) + job_with_suspects(1, 2, 9, [2, 2]), id="suspects on that GPU"),
        pytest.param(alone(0, 2, 6) + alone(1, 3) + alone(2, 2, 9), id="one GPU for each run"),
    ],
)
def test_faults_that_keep_to_one_gpu_name_it(shell, processes):
    report = shell.report(shell.write_logs(processes))
    assert f"In 2 runs {HINT}, `GPU-00000002` of `<host1>`" in report
    assert "may be chance" in report and uuid(2) not in report


@pytest.mark.parametrize(
    "processes",
    [
        pytest.param(job(0, 2, 6), id="one run"),
        pytest.param(job(0, 2, 6) + job(1, 2, 6), id="the same code and rank, as with bad data"),
        pytest.param(job(0, 2, 6) + job(1, 2, 9) + job(2, 1, 7), id="another GPU too"),
        pytest.param(job(0, 2, 6) + job(1, 2, 9, visible=[3, 2, 1, 0]), id="the same ordinal"),
        pytest.param(job(0, 2, 6, known=False) + job(1, 2, 9, known=False), id="unknown GPUs"),
        pytest.param(job(0, 2, 6) + job_with_suspects(1, 2, 9, [2, 1]), id="suspects on two GPUs"),
        pytest.param([fault(process(run, None), 0, 6 + run) for run in (0, 1)], id="the others are idle"),
        pytest.param(
            [fault(process(run, 0, [2]), 0, 6 + run) for run in (0, 1)] + [process(0, 1, [2])],
            id="ranks share the only GPU",
        ),
    ],
)
def test_no_gpu_is_blamed_for_what_the_program_explains(shell, processes):
    logs = shell.write_logs(processes)
    assert HINT not in shell.report(logs)
    assert json.loads(shell.report(logs, "--json"))["suspect_gpu"] is None


def test_the_json_has_the_gpu_and_who_faulted_on_it(shell):
    logs = shell.write_logs(job(0, 2, 6) + job(1, 1, 6, visible=[3, 2, 1, 0]))
    report = json.loads(shell.report(logs, "--json"))
    suspect = report["suspect_gpu"]
    assert suspect["uuid"] == "GPU-00000002"
    assert [report["processes"][index]["rank"] for index in suspect["processes"]] == [2, 1]
