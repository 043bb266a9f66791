"""Measures what cudatrace costs. docs/performance.md explains the method.

Exits with 1 if a limit fails or a contender misbehaves, and with 2 on bad arguments.
"""

from __future__ import annotations

import argparse
import os
import platform
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Collection

import native_parts
import torch_parts
from contenders import PLAIN, Contender, WorkerError, known_contenders
from figures import Results
from plan import Plan

ROOT = Path(__file__).resolve().parents[2]
GPU_PARTS = {
    "workloads": torch_parts.workloads_part,
    "sanitizer": torch_parts.sanitizer_part,
    "guard": torch_parts.guard_part,
    "startup": torch_parts.startup_part,
    "native": native_parts.native_part,
}
HOST_PARTS = {
    "simulated": native_parts.simulated_part,
    "memory": native_parts.memory_part,
    "no-cuda": native_parts.no_cuda_part,
}
PARTS = {**GPU_PARTS, **HOST_PARTS}


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.lower().replace(",", " ").split()
        if not names or not set(names) <= set(known):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list from: {', '.join(known)}")
        return names

    return parse


def above_zero(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def extra_contender(text: str) -> Contender:
    name, _, rest = text.partition("=")
    settings = [word.partition("=") for word in shlex.split(rest)]
    if not settings or not all(equals for _, equals, _ in settings):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME='VARIABLE=VALUE ...'")
    if name.strip() in known_contenders(Path()):
        raise argparse.ArgumentTypeError(f"the name {name!r} is taken")
    return Contender(name.strip(), {variable: value for variable, _, value in settings})


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    workloads = [workload.name for workload in torch_parts.WORKLOADS]
    contenders = [name for name in known_contenders(Path()) if name not in (*PLAIN, "guard")]
    add = parser.add_argument
    add(
        "--parts", type=some_of(PARTS), help=f"with a GPU: {','.join(GPU_PARTS)}; else {','.join(HOST_PARTS)}"
    )
    add("--workloads", type=some_of(workloads), default=workloads, help=",".join(workloads))
    add("--contenders", type=some_of(contenders), default=contenders, help=",".join(contenders))
    add("--extra", type=extra_contender, action="append", default=[], metavar="NAME='VARIABLE=VALUE ...'",
        help="a further traced contender; setting LD_PRELOAD compares another build")  # fmt: skip
    add("--sets", type=above_zero, default=10, help="sets of processes in each part (%(default)s)")
    add("--rounds", type=float, default=1, metavar="FACTOR", help="scales the number of rounds in a set")
    add("--seconds", type=float, default=float("inf"), help="begin no set that would end later in its part")
    add("--launches", type=above_zero, default=100_000_000, help="in the memory part (%(default)s)")
    add("--library", type=Path, default=ROOT / "dist/lib/libcudatrace.so", help="default: the one in dist/")
    add("--build", type=Path, default=ROOT / "build", help="the build tree that has the simulated driver")
    add("--json", type=Path, help="also write the figures and every round here")
    arguments = parser.parse_args()
    if not arguments.library.is_file():
        parser.error(f"{arguments.library} does not exist; scripts/build makes it")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"the folder {arguments.json.parent} does not exist")
    return arguments


def describe_machine() -> dict[str, str]:
    gpu = subprocess.getstatusoutput("nvidia-smi --query-gpu=name,driver_version --format=csv,noheader")
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    return {
        "gpu": gpu[1] if gpu[0] == 0 else "none",
        "processor": f"{processor[0]}, {os.cpu_count()} cores",
        "python": platform.python_version(),
    }


def make_plan(arguments: argparse.Namespace) -> Plan:
    library = arguments.library.resolve()
    known = known_contenders(library)
    extras = [Contender(extra.name, {**known["default"].env, **extra.env}) for extra in arguments.extra]
    return Plan(
        library=library,
        build=arguments.build.resolve(),
        contenders=[*(known[name] for name in dict.fromkeys([*PLAIN, *arguments.contenders])), *extras],
        workloads=arguments.workloads,
        sets=arguments.sets,
        rounds_factor=arguments.rounds,
        seconds=arguments.seconds,
        core=max(os.sched_getaffinity(0)),  # the first core handles most interrupts
        launches=arguments.launches,
    )


def main() -> int:
    arguments = parse_arguments()
    plan, results = make_plan(arguments), Results(arguments.json, describe_machine())
    print("; ".join(f"{key}: {value}" for key, value in results.machine.items()))
    for part in arguments.parts or (HOST_PARTS if results.machine["gpu"] == "none" else GPU_PARTS):
        print(f"== {part}", flush=True)
        start, known_figures = time.monotonic(), len(results.figures)
        try:
            PARTS[part](plan, results)
        except WorkerError as error:
            results.problem(str(error))
        results.save()
        print(results.table(first=known_figures))
        print(f"{part} took {time.monotonic() - start:.0f} s\n", flush=True)
    return int(bool(results.problems) or any(f.verdict == "fails" for f in results.figures.values()))


if __name__ == "__main__":
    sys.exit(main())
