"""Under real launchers, with the real preload, the report opens with the faulting rank's Python line."""

import json
import shutil
import socket
import sys

import pytest
from gpu_needs import PYTHON, needs_gpu, require_packages
from gpu_turn import gpu_turn
from report_harness import HERE, of_type

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")

MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--host",
    "localhost:3",
    "--mca",
    "oob_tcp_if_include",
    "lo",
    "-n",
    "3",
]


def torchrun():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return [
        PYTHON,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]


def simulated(shell):
    return {"LD_LIBRARY_PATH": shell.build / "sim"}


def rank(shell):
    """The plugin counts as an installed package, so that the user's own line is the script's."""
    packages = shell.folder / "site-packages"
    packages.mkdir()
    return [HERE / "rank.py", shutil.copy(shell.build / "e2e/libplugin.so", packages)]


def assert_blames_rank_1(shell, script):
    lines = (HERE / script).read_text().splitlines()
    [number] = [number for number, text in enumerate(lines, 1) if text.endswith("# CAUSE")]
    report = (shell.folder / "out/report.md").read_text()
    print(report)
    assert report.startswith(f"## `gpu-fault` at `{script}:{number}` in rank 1\n")
    assert lines[number - 1].partition("#")[0].strip() in report
    records = [
        json.loads(line)
        for log in (shell.folder / "out").glob("*.jsonl")
        for line in log.read_text().splitlines()
    ]
    return of_type(records, "process")


@needs_mpi
def test_around_mpirun(shell):
    result = shell.cudatrace(
        "run", "--out", "out", "--", *MPIRUN, sys.executable, *rank(shell), **simulated(shell)
    )
    assert result.returncode == 1, result.stderr
    assert {each["launcher"] for each in assert_blames_rank_1(shell, "rank.py") if "rank" in each} == {
        "Open MPI"
    }


@needs_mpi
def test_inside_mpirun(shell):
    shell.run(
        *MPIRUN, shell.command, "run", "--out", "out", "--", sys.executable, *rank(shell), **simulated(shell)
    )
    assert_blames_rank_1(shell, "rank.py")


def test_around_torchrun(shell):
    require_packages("torch")
    # Only the ranks get the simulated driver: torchrun's own cudart is the real one.
    worker = ["--no-python", "env", f"LD_LIBRARY_PATH={shell.build}/sim", sys.executable, *rank(shell)]
    result = shell.cudatrace("run", "--out", "out", "--", *torchrun(), *worker)
    assert result.returncode == 1, result.stderr
    assert {each["launcher"] for each in assert_blames_rank_1(shell, "rank.py") if "rank" in each} == {
        "torchrun"
    }


@needs_gpu
def test_torchrun_on_a_gpu(shell):
    require_packages("torch")
    with gpu_turn():
        result = shell.cudatrace(
            "run", "--out", "out", "--", *torchrun(), HERE / "faulty_torch_rank.py", GLOO_SOCKET_IFNAME="lo"
        )
    assert result.returncode == 1, result.stderr
    assert {0, 1} <= {each.get("rank") for each in assert_blames_rank_1(shell, "faulty_torch_rank.py")}
