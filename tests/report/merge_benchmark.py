#!/usr/bin/env python3
"""Times `cudatrace report` on made-up logs of a large PyTorch job, killed after one rank's fault."""

from __future__ import annotations

import argparse
import os
import statistics
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from made_up_logs import Process, python_stack

PACKAGES = "/home/ada/venv/lib/python3.11/site-packages"
FLIGHT_BYTES = 606_272


def deep_stack(seed: int, depth: int) -> list[dict[str, Any]]:
    function = (
        "at::native::(anonymous namespace)::wrapper<c10::DispatchKeySet, at::Tensor const&, long>::call" * 2
    )
    frame = {"function": function, "module": f"{PACKAGES}/torch/lib/libtorch_cuda.so", "build_id": "ab" * 20}
    return [{**frame, "offset": seed * 4096 + n, "owner": "framework"} for n in range(depth)] + python_stack(
        seed
    )


def make_rank(rank: int, ranks: int) -> Process:
    variables = {f"NCCL_SETTING_{n}": "value" for n in range(20)}
    process = Process(rank, world_size=ranks, variables=variables, flight_file=f"{rank}.flight")
    for n in range(8):
        process.add("device", ordinal=n, name="NVIDIA H100", major=9, minor=0, memory_bytes=80 << 30)
    for n in range(40):
        process.add(
            "library",
            path=f"{PACKAGES}/nvidia/lib/libcu{n}.so",
            package=f"nvidia-{n}",
            package_version="13.0",
        )
    for n in range(20):
        process.finding("api-error", 1, severity="note", stack=deep_stack(n, 8))
    related = [{"role": "noticed by", "text": f"a call on rank {rank}", "stack": deep_stack(30, 80)}]
    if rank == ranks // 2:
        return process.finding("gpu-fault", 50, kernel="scatter", stack=deep_stack(31, 80), related=related)
    process.finding("hang", 110, kernel="ncclAllReduce", stack=deep_stack(32, 80), related=related)
    return process.finding(
        "gpu-fault", 650, kernel="ncclAllReduce", stack=deep_stack(32, 80), related=related
    )


def write_job(folder: Path, ranks: int) -> None:
    calls = b"".join(struct.pack("<QQii56s", 2 * n + 3, n, 1, 0, b"cudaEventQuery") for n in range(1024))
    for rank in range(ranks):
        (folder / f"{rank}.jsonl").write_text(make_rank(rank, ranks).text())
        with open(folder / f"{rank}.flight", "wb") as flight:
            flight.write(b"ctfligh1".ljust(64, b"\0") + calls)
            flight.truncate(FLIGHT_BYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="?", default="dist/bin/cudatrace")
    parser.add_argument("--ranks", type=int, default=1024)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_job(folder, arguments.ranks)
        size = sum(log.stat().st_size for log in folder.glob("*.jsonl"))
        walls, processor_times, peaks = [], [], []
        for _ in range(5):
            start = time.monotonic()
            with subprocess.Popen(
                [arguments.command, "report", folder, "--out", folder / "report.md"]
            ) as process:
                usage = os.wait4(process.pid, 0)[2]
            walls.append(time.monotonic() - start)
            processor_times.append(usage.ru_utime + usage.ru_stime)
            peaks.append(usage.ru_maxrss / 1024)
        print((folder / "report.md").read_text().splitlines()[0])
    print(
        f"{arguments.ranks} ranks, {size / 2**20:.0f} MiB of logs: {statistics.median(walls):.2f} s "
        f"({statistics.median(processor_times):.2f} s of processor time), {max(peaks):.0f} MiB at most"
    )


if __name__ == "__main__":
    main()
