"""The parts of the benchmark that need no PyTorch: a C++ program, and a program without CUDA."""

from __future__ import annotations

import contextlib
import os
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Iterator

from contenders import PLAIN, WorkerSet
from figures import MEMORY_LIMIT_MIB, Results, paired_ratio
from nvcc import compile_program
from plan import Plan

CALL_LIMITS_NS = {"get_device": 20, "library_call": 30}
GROWTH_LIMIT_MIB = 1
NO_CUDA_LIMIT_MS = 1
# Each request, and how many calls or launches one turn makes.
REQUESTS = {"get_device": 50_000, "library_call": 50_000, "launch": 4000, "launch_from_threads": 4000}


@contextlib.contextmanager
def worker_command() -> Iterator[list[str]]:
    source = Path(__file__).with_name("native_worker.cu")
    with tempfile.TemporaryDirectory() as folder:
        yield [str(compile_program(source, Path(folder, "worker"), "-O2", "-cudart", "shared", "-lcuda"))]


def simulation(plan: Plan) -> dict[str, str]:
    folder = plan.build / "sim"
    if not (folder / "libcuda.so.1").exists():
        raise SystemExit(f"The simulated driver is not in {folder}. scripts/test builds it.")
    return {"LD_LIBRARY_PATH": f"{folder}:{plan.build}/e2e/stand_ins"}


def added(times: dict[str, list[float]], name: str) -> float:
    baseline = map(statistics.fmean, zip(*(times[plain] for plain in PLAIN)))
    return statistics.median(traced - base for traced, base in zip(times[name], baseline))


def measure_calls(workers: WorkerSet, rounds: int, label: str, results: Results) -> None:
    slowdowns = {}
    for request, count in REQUESTS.items():
        workers.in_turn(f"{request} {count}")
        times = workers.rounds(f"{request} {count}", rounds)
        results.add(f"{label} {request}: plain", statistics.median(times["plain"]), "ns")
        for name in [name for name in times if name not in PLAIN]:
            limit = CALL_LIMITS_NS.get(request)
            results.add(f"{label} {request}: {name} adds", added(times, name), "ns", limit)
            slowdowns[request, name] = paired_ratio(times[name], *(times[plain] for plain in PLAIN))
    for name in [name for name in workers.workers if name not in PLAIN]:
        one, eight = slowdowns["launch", name], slowdowns["launch_from_threads", name]
        results.add(f"{label} launch: {name}", one, "x")
        # Scaling is kept if tracing slows eight threads no more than it slows one.
        results.add(f"{label} 8 threads / 1 thread: {name}", eight / one, "x", limit=1.05)


def calls_part(plan: Plan, results: Results, label: str, env: dict[str, str]) -> None:
    contenders = [contender for contender in plan.contenders if contender.name not in ("sync", "blocking")]
    with worker_command() as command:
        for _ in plan.set_numbers():
            with WorkerSet(contenders, command, env, results) as workers:
                workers.together(f"settle {plan.core}")
                measure_calls(workers, max(1, round(6 * plan.rounds_factor)), label, results)
                workers.check_tracing()
            results.save()


def native_part(plan: Plan, results: Results) -> None:
    calls_part(plan, results, "C++", {})


def simulated_part(plan: Plan, results: Results) -> None:
    calls_part(plan, results, "simulated", simulation(plan))


def memory_part(plan: Plan, results: Results) -> None:
    """Resident memory added after a tenth of the launches, and after all of them."""
    step, extra = 100_000, []
    with worker_command() as command, WorkerSet(
        plan.named("plain", "default"), command, simulation(plan), results
    ) as workers:
        for tenth in range(1, 11):
            for _ in range(max(1, plan.launches // 10 // step)):
                workers.together(f"churn {step}")
            resident = workers.together("resident_mib 0")
            if "default" not in resident:
                return
            extra.append(resident["default"] - resident["plain"])
            print(f"  {tenth * 10}% of the launches: {extra[-1]:.2f} MiB added", flush=True)
        workers.check_tracing()
    results.add(f"memory added by {plan.launches:,} launches", extra[-1], "MiB", MEMORY_LIMIT_MIB)
    results.add("of which after the first tenth", extra[-1] - extra[0], "MiB", GROWTH_LIMIT_MIB)


def no_cuda_part(plan: Plan, results: Results) -> None:
    """The time that the preload adds to `true`."""
    program = shutil.which("true") or "/bin/true"
    environments = {c.name: {**os.environ, **c.env} for c in plan.named(*PLAIN, "default")}
    for _ in plan.set_numbers():
        times: dict[str, list[float]] = {name: [] for name in environments}
        for _ in range(max(1, round(100 * plan.rounds_factor))):
            for name in random.sample(list(environments), len(environments)):
                start = time.perf_counter()
                os.waitpid(os.posix_spawn(program, [program], environments[name]), 0)
                times[name].append((time.perf_counter() - start) * 1e3)
        results.add("process without CUDA: plain", statistics.median(times["plain"]), "ms")
        results.add("process without CUDA: added", added(times, "default"), "ms", NO_CUDA_LIMIT_MS)
