"""Contenders: one program under different settings, all alive at once and taking turns.

A worker reads one request a line, a name and whole numbers, and answers each with one number.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import select
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Sequence

from figures import Results

PLAIN = ("plain", "plain2")
PATIENCE_SECONDS = 90


@dataclass(frozen=True)
class Contender:
    name: str
    env: dict[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()


def known_contenders(library: Path) -> dict[str, Contender]:
    preload = {"LD_PRELOAD": str(library)}
    contenders = [
        *(Contender(name) for name in PLAIN),
        Contender("default", preload),
        Contender("markers", {**preload, "CUDATRACE_ATTRIBUTION": "markers"}),
        Contender("off", {**preload, "CUDATRACE_ATTRIBUTION": "off"}),
        Contender("sync", {**preload, "CUDATRACE_ATTRIBUTION": "sync"}),
        Contender("guard", {**preload, "CUDATRACE_GUARD": "1"}),
        Contender("blocking", {"CUDA_LAUNCH_BLOCKING": "1"}),
    ]
    return {contender.name: contender for contender in contenders}


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, contender: Contender, command: Sequence[str], env: dict[str, str]) -> None:
        self.contender = contender
        self.folder = tempfile.TemporaryDirectory(prefix="cudatrace-bench-")
        self.log = Path(self.folder.name, "log.jsonl")
        self.stderr = Path(self.folder.name, "stderr")
        with self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                [*contender.launcher, *command],
                env={**os.environ, **env, "CUDATRACE_JSON": str(self.log), **contender.env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
            )

    def send(self, request: str) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # receive() reports it, with the worker's last words
            self.process.stdin.write(f"{request}\n".encode())

    def receive(self) -> float:
        assert self.process.stdout
        answered = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]
        line = self.process.stdout.readline() if answered else b""
        if not line:
            what = "ended" if answered else f"gave no answer in {PATIENCE_SECONDS} s"
            last_words = self.stderr.read_text(errors="replace")[-1500:]
            raise WorkerError(f"{self.contender.name} {what}:\n{last_words}")
        return float(line)

    def records(self) -> list[dict[str, object]]:
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    def alarms(self) -> list[str]:
        return [str(r["summary"]) for r in self.records() if r.get("severity") in ("error", "warning")]

    def hang_up(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def close(self, seconds: float) -> None:
        self.hang_up()
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.folder.cleanup()


class WorkerSet:
    """One process for each contender. A worker that fails is reported and left out from then on."""

    def __init__(
        self, contenders: Sequence[Contender], command: Sequence[str], env: dict[str, str], results: Results
    ) -> None:
        self.workers = {contender.name: Worker(contender, command, env) for contender in contenders}
        self.results = results

    def __enter__(self) -> WorkerSet:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers.values():
            worker.hang_up()
        for worker in self.workers.values():
            worker.close(seconds=10)

    def send_all(self, request: str) -> None:
        for worker in self.workers.values():
            worker.send(request)

    def receive(self, names: Sequence[str]) -> dict[str, float]:
        answers = {}
        for name in names:
            try:
                answers[name] = self.workers[name].receive()
            except WorkerError as error:
                self.workers.pop(name).close(seconds=0)
                if name in PLAIN:
                    raise
                self.results.problem(str(error))
        return answers

    def receive_all(self) -> dict[str, float]:
        return self.receive(list(self.workers))

    def together(self, request: str) -> dict[str, float]:
        self.send_all(request)
        return self.receive_all()

    def ask(self, name: str, request: str) -> dict[str, float]:
        self.workers[name].send(request)
        return self.receive([name])

    def in_turn(self, request: str) -> dict[str, float]:
        """One round: one worker at a time, in a new order, so that drift favours nobody."""
        answers = {}
        for name in random.sample(list(self.workers), len(self.workers)):
            answers.update(self.ask(name, request))
        return answers

    def rounds(self, request: str, count: int) -> dict[str, list[float]]:
        rounds = [self.in_turn(request) for _ in range(count)]
        times = {name: [answers[name] for answers in rounds] for name in self.workers}
        self.results.rounds.append({"request": request, "answers": times})
        return times

    def check_tracing(self) -> None:
        """A preload that did not take hold, or that raised an alarm, would make the figures meaningless."""
        for name, worker in self.workers.items():
            if "LD_PRELOAD" in worker.contender.env and not worker.records():
                self.results.problem(f"{name} wrote no log, so it was not traced")
            for alarm in worker.alarms():
                self.results.problem(f"{name} raised an alarm: {alarm}")
