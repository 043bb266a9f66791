"""The PyTorch workloads, served one request at a time; see contenders.py. Times are in seconds."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable

WIDTH, LAYERS, SEQUENCE = 768, 12, 512
STORM_LAUNCHES = 10_000
GRAPH_KERNELS, GRAPH_KERNEL_SECONDS = 1000, 8e-6

torch: Any = None  # imported on request, because the import is one of the things timed
steps: dict[str, Callable[[], object]] = {}


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def import_torch() -> float:
    """Answers in processor time, which the other processes starting at this moment disturb least."""
    global torch
    start = time.process_time()
    torch = importlib.import_module("torch")
    return time.process_time() - start


def import_all() -> float:
    import_torch()
    # The first optimiser imports much of the compiler, which takes seconds and needs no GPU.
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    return 0


def import_serving() -> float:
    importlib.import_module("serving")
    return import_all()


def first_kernel() -> float:
    return timed(lambda: torch.ones(1, device="cuda"))


def fault() -> float:
    """The time from a bad launch until the program has its exception, by when the report is written."""
    table, index = torch.ones(10, 8, device="cuda"), torch.zeros(4, dtype=torch.long, device="cuda")
    timed(lambda: table[index])
    index.fill_(99)
    start = time.perf_counter()
    with contextlib.suppress(RuntimeError):
        timed(lambda: table[index])
    return time.perf_counter() - start


def prepare_training() -> float:
    torch.manual_seed(0)
    on_gpu = {"device": "cuda", "dtype": torch.bfloat16}
    layers = [
        torch.nn.TransformerEncoderLayer(WIDTH, WIDTH // 64, 4 * WIDTH, batch_first=True, **on_gpu)
        for _ in range(LAYERS)
    ]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step_on(batch_size: int) -> Callable[[], None]:
        inputs, targets = torch.randn(2, batch_size, SEQUENCE, WIDTH, **on_gpu)

        def step() -> None:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()

        return step

    steps.update(train=step_on(32), small=step_on(2))
    return 0


def prepare_serving() -> float:
    serving = importlib.import_module("serving")
    model = serving.build_model()
    steps.update({"serve": serving.eager(model), "serve-graph": serving.graphed(model)})
    return 0


def prepare_storm() -> float:
    tiny = torch.zeros(1, device="cuda")

    def storm() -> None:
        for _ in range(STORM_LAUNCHES):
            tiny.add_(1)

    steps["storm"] = storm
    return 0


def prepare_graph(elements: int) -> float:
    values = torch.zeros(elements, device="cuda").add_(1)
    graph = torch.cuda.CUDAGraph()
    # Not torch.cuda.graph(), which collects garbage and empties the allocator's cache each time.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        for _ in range(GRAPH_KERNELS):
            values.add_(1)
        graph.capture_end()
    steps["graph"] = lambda: (graph.replay(), values)  # holds the tensor, which the graph does not
    return 0


def calibrate_graph() -> float:
    """The number of elements at which one kernel of the graph takes the intended time."""
    elements, errors = 1 << 21, {}
    for _ in range(8):
        prepare_graph(elements)
        excess = min(timed(steps["graph"]) for _ in range(4)) / GRAPH_KERNELS / GRAPH_KERNEL_SECONDS
        errors[elements] = abs(excess - 1)
        if errors[elements] < 0.02:
            break
        # Damped, because the time rises steeply where the tensor outgrows the cache.
        elements = max(1, round(elements / excess**0.8 / 4096)) * 4096
    return min(errors, key=errors.__getitem__)


def settle(core: int) -> float:
    """Stops garbage collection and moves the launching threads to the core that all contenders share."""
    gc.disable()
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # the thread has ended
            if int(thread.name) == os.getpid() or (thread / "comm").read_text().startswith("pt_autograd"):
                os.sched_setaffinity(int(thread.name), {core})
    return 0


def resident_mib() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def turn(workload: str, count: int) -> float:
    first_kernel()  # the GPU switches to this process before the clock starts
    return statistics.median(timed(steps[workload]) for _ in range(count))


def main() -> None:
    requests: list[Callable[..., float]] = [
        import_torch, import_all, first_kernel, fault, prepare_training, prepare_storm, prepare_graph,
        import_serving, prepare_serving, calibrate_graph, settle, resident_mib, turn,
    ]  # fmt: skip
    by_name = {request.__name__: request for request in requests}
    # Libraries print too, a failed device assertion for one; only answers may reach the pipe.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        name, *words = line.split()
        answer = by_name[name](*(int(word) if word.isdigit() else word for word in words))
        print(answer, file=answers, flush=True)
    os._exit(0)  # an orderly exit costs a second for each set


if __name__ == "__main__":
    main()
