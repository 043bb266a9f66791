"""Compares `cudatrace inspect` with cuobjdump on some files: counts, time and peak memory."""

from __future__ import annotations

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def find_cuobjdump() -> str | None:
    return shutil.which(f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin/cuobjdump") or shutil.which(
        "cuobjdump"
    )


def inspect_command(cudatrace: Path, file: Path) -> list[str]:
    return [str(cudatrace), "inspect", str(file), "--gpu", "sm_86"]


def our_counts(cudatrace: Path, file: Path) -> Counter[tuple[str, str]]:
    output = subprocess.run([*inspect_command(cudatrace, file), "--json"], stdout=subprocess.PIPE).stdout
    counts: Counter[tuple[str, str]] = Counter()
    for report in json.loads(output)["files"]:
        for row in report["targets"]:
            # cuobjdump's lists leave out the suffix f.
            counts[row["kind"], row["target"].split("_")[1].rstrip("f")] += row["count"]
    return counts


def their_counts(cuobjdump: str, file: Path) -> Counter[tuple[str, str]]:
    command = [cuobjdump, "--list-elf", "--list-ptx", "--all-fatbin", str(file)]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    return Counter((kind, target) for target, kind in re.findall(r"sm_(\d+a?)f?\.(cubin|ptx)$", output, re.M))


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_mib(command: list[str]) -> float:
    # A child of this process would start with the interpreter's own peak.
    result = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True)
    return int(result.stderr.split()[-1]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cudatrace", type=Path, default=ROOT / "dist/bin/cudatrace")
    parser.add_argument("--rounds", type=int, default=5, help="paired timings; 0 compares only the counts")
    options = parser.parse_args()
    cuobjdump = find_cuobjdump()
    if cuobjdump is None:
        parser.error("cuobjdump is missing; run scripts/setup --tests, and use .deps/venv/bin/python")
    agreed = True
    for file in options.files:
        ours, theirs = our_counts(options.cudatrace, file), their_counts(cuobjdump, file)
        agreed &= ours == theirs
        verdict = (
            "agree" if ours == theirs else f"DIFFER: only ours {ours - theirs}, only theirs {theirs - ours}"
        )
        print(f"{file.name}: {sum(ours.values())} cubins and PTX texts; the counts {verdict}")
        command = inspect_command(options.cudatrace, file)
        pairs = [
            (seconds(command), seconds([cuobjdump, "--list-elf", str(file)])) for _ in range(options.rounds)
        ]
        if pairs:
            fast, slow = (statistics.median(times) for times in zip(*pairs))
            ratio = statistics.median(b / a for a, b in pairs)
            print(f"  inspect: {fast * 1000:.0f} ms, {peak_mib(command):.0f} MiB resident at most")
            print(f"  cuobjdump: {slow:.2f} s, {ratio:.0f} times as long")
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
