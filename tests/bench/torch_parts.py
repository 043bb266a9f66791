"""The parts of the benchmark that run PyTorch on a GPU."""

from __future__ import annotations

import contextlib
import os
import shutil
import statistics
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence

from contenders import PLAIN, Contender, WorkerSet
from figures import MEMORY_LIMIT_MIB, Results, paired_ratio
from plan import Plan

WORKER = [sys.executable, str(Path(__file__).with_name("torch_worker.py"))]
SYNC_LIMIT = 1.05  # against CUDA_LAUNCH_BLOCKING=1
START_LIMIT_MS = 100
REPORT_LIMIT_MS = 2000


@dataclass(frozen=True)
class Workload:
    name: str
    rounds: int
    steps_per_turn: int
    limits: dict[str, float]


# The workloads that the host bounds are the noisy ones, so they get the most rounds.
WORKLOADS = [
    Workload("train", rounds=12, steps_per_turn=1, limits={"default": 1.01, "off": 1.01, "guard": 4}),
    Workload("small", rounds=40, steps_per_turn=1, limits={"default": 1.10, "off": 1.05}),
    Workload("storm", rounds=12, steps_per_turn=1, limits={"default": 1.20, "off": 1.10}),
    Workload("graph", rounds=4, steps_per_turn=3, limits={"default": 1.05, "off": 1.01}),
    Workload("serve", rounds=16, steps_per_turn=1, limits={}),
    Workload("serve-graph", rounds=6, steps_per_turn=1, limits={}),
]
SERVING = {"serve", "serve-graph"}


def start_set(contenders: Sequence[Contender], results: Results, request: str, number: int) -> WorkerSet:
    # Within a set, equal hash seeds give equal dictionary layouts, one source of noise less.
    workers = WorkerSet(contenders, WORKER, {"PYTHONHASHSEED": str(number), "OMP_NUM_THREADS": "1"}, results)
    workers.send_all(request)
    return workers


def prepare(workers: WorkerSet, workloads: Sequence[Workload], graph_elements: int) -> int:
    """Builds the workloads. Returns the graph's tensor size, which it calibrates if none is given."""
    names = {workload.name for workload in workloads}
    workers.together("first_kernel")
    if names & {"train", "small"}:
        workers.together("prepare_training")
    if names & SERVING:
        workers.together("prepare_serving")
    if "storm" in names:
        workers.together("prepare_storm")
    if "graph" in names:
        graph_elements = graph_elements or int(workers.ask("plain", "calibrate_graph")["plain"])
        workers.together(f"prepare_graph {graph_elements}")
    return graph_elements


def warm_up(workers: WorkerSet, workloads: Sequence[Workload]) -> None:
    for workload in workloads:
        request = f"turn {workload.name} 1"
        # A first training step is mostly the loading of kernels, which processes can do side by side.
        # The rest goes in turns: a contender that waits after each launch crawls on a shared GPU.
        if workload.name in ("train", "small"):
            workers.together(request)
        workers.in_turn(request)


def measure(workers: WorkerSet, workload: Workload, rounds: int, steps: int) -> dict[str, float]:
    """Each contender's slowdown in this set."""
    times = workers.rounds(f"turn {workload.name} {steps}", rounds)
    baselines = [times[name] for name in PLAIN]
    ratios = {name: paired_ratio(times[name], *baselines) for name in times if name not in PLAIN}
    ratios["plain2 / plain"] = paired_ratio(times["plain2"], times["plain"])
    if {"sync", "blocking"} <= times.keys():
        ratios["sync / blocking"] = paired_ratio(times["sync"], times["blocking"])
    ratios["plain"] = statistics.median(times["plain"]) * 1e3
    return ratios


def record(results: Results, workload: Workload, ratios: dict[str, float]) -> None:
    limits = {**workload.limits, "sync / blocking": SYNC_LIMIT}
    for name, value in ratios.items():
        results.add(f"{workload.name}: {name}", value, "ms" if name == "plain" else "x", limits.get(name))
    print(
        f"  {workload.name}: " + ", ".join(f"{name} {value:.3f}" for name, value in ratios.items()),
        flush=True,
    )


def record_memory(workers: WorkerSet, results: Results) -> None:
    resident = workers.together("resident_mib")
    plain = statistics.fmean(resident[name] for name in PLAIN)
    for name, worker in workers.workers.items():
        if "LD_PRELOAD" in worker.contender.env:
            limit = None if name == "guard" else MEMORY_LIMIT_MIB
            results.add(f"resident memory added: {name}", resident[name] - plain, "MiB", limit)


def chosen_workloads(plan: Plan) -> list[Workload]:
    return [workload for workload in WORKLOADS if workload.name in plan.workloads]


def workloads_part(plan: Plan, results: Results) -> None:
    workloads, graph_elements = chosen_workloads(plan), 0
    imports = "import_serving" if SERVING & set(plan.workloads) else "import_all"
    batch = max(1, (os.cpu_count() or 1) // len(plan.contenders))
    with contextlib.ExitStack() as cleanup:
        imported: list[WorkerSet] = []
        for number in plan.set_numbers():
            start = time.monotonic()
            # Importing takes longer than measuring, so as many sets do it at once as there are cores for.
            if not imported:
                for each in range(number, min(number + batch, plan.sets + 1)):
                    imported.append(cleanup.enter_context(start_set(plan.contenders, results, imports, each)))
                for workers in imported:
                    workers.receive_all()
            with imported.pop(0) as workers:
                graph_elements = prepare(workers, workloads, graph_elements)
                warm_up(workers, workloads)
                workers.together(f"settle {plan.core}")
                print(f"set {number}, ready after {time.monotonic() - start:.1f} s", flush=True)
                for workload in workloads:
                    rounds = max(1, round(workload.rounds * plan.rounds_factor))
                    record(results, workload, measure(workers, workload, rounds, workload.steps_per_turn))
                record_memory(workers, results)
                workers.check_tracing()
            results.save()


def sanitizer_part(plan: Plan, results: Results) -> None:
    """One set and two rounds are enough for a slowdown of an order of magnitude."""
    if not shutil.which("compute-sanitizer"):
        print("compute-sanitizer is not on the PATH; leaving it out")
        return
    sanitizer = Contender("sanitizer", launcher=("compute-sanitizer", "--log-file", os.devnull))
    workloads = chosen_workloads(plan)
    with start_set([*plan.named(*PLAIN), sanitizer], results, "import_all", 0) as workers:
        workers.receive_all()
        prepare(workers, workloads, graph_elements=0)
        for workload in workloads:
            workers.in_turn(f"turn {workload.name} 1")
            ratio = measure(workers, workload, rounds=2, steps=1).get("sanitizer")
            if ratio:
                record(results, workload, {"compute-sanitizer": ratio})


def guard_part(plan: Plan, results: Results) -> None:
    """Apart from the other contenders, because the guard pads only while the GPU has room to spare."""
    workloads_part(replace(plan, contenders=plan.named(*PLAIN, "guard")), results)


def startup_part(plan: Plan, results: Results) -> None:
    """What tracing adds before PyTorch's first kernel has run, and how long a report takes."""
    contenders = plan.named("plain", "default")
    with contextlib.ExitStack() as cleanup:
        sets = [
            cleanup.enter_context(start_set(contenders, results, "import_torch", n)) for n in range(plan.sets)
        ]
        imports = [workers.receive_all() for workers in sets]
        for number, workers, imported in zip(plan.set_numbers(), sets, imports):
            with workers:
                first, fault = workers.in_turn("first_kernel"), workers.in_turn("fault")
                if "default" not in fault:
                    continue
                if not workers.workers["default"].alarms():
                    results.problem("the planted fault was not reported")
            for name, seconds, limit in [
                ("import torch", imported, None),
                ("first kernel", first, START_LIMIT_MS),
                ("report", fault, REPORT_LIMIT_MS),
            ]:
                results.add(f"{name}: plain", seconds["plain"] * 1e3, "ms")
                results.add(f"{name}: added", (seconds["default"] - seconds["plain"]) * 1e3, "ms", limit)
            print(f"set {number}: first kernel {first}, fault {fault}", flush=True)
            results.save()
