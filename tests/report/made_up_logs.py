"""Logs of jobs that no test machine could run."""

from __future__ import annotations

import json
from typing import Any


def python_stack(line: int, source: str = "loss = model(batch)") -> list[dict[str, Any]]:
    frame = {"function": "step", "file": "/home/ada/job/train.py", "line": line, "python": True}
    return [{**frame, "owner": "user", "own": True, "source": source}]


class Process:
    """One process's records. Each method adds one and returns the process."""

    def __init__(self, rank: int | None = None, **facts: Any) -> None:
        self.pid = 4000 + (rank or 0) % 8
        self.id = f"{rank or 0:012x}"
        self.records: list[dict[str, Any]] = []
        self.findings = 0
        usual = {
            "schema": 1,
            "version": "0.1.0",
            "started_us": 1_700_000_000_000_000,
            "parent": 1,
            "host": f"node{(rank or 0) // 8}.lab.example",
            "user": "ada",
            "home": "/home/ada",
            "command": ["python", "train.py"],
            "variables": {},
        }
        self.add("process", **{**usual, **({} if rank is None else {"rank": rank}), **facts})

    def add(self, kind: str, seconds: float = 0, **keys: Any) -> Process:
        self.records.append(
            {"type": kind, "pid": self.pid, "process": self.id, "time_ns": int(seconds * 1e9), **keys}
        )
        return self

    def finding(self, name: str, seconds: float, line: int = 6, **keys: Any) -> Process:
        self.findings += 1
        usual = {
            "number": self.findings,
            "id": name,
            "severity": "warning" if name == "hang" else "error",
            "summary": f"something went wrong on GPU {self.pid % 8}",
            "fix": "Mend it.",
            "stack": python_stack(line),
            "related": [],
        }
        return self.add("finding", seconds, **{**usual, **keys})

    def call(self, name: str, code: int = 0, thread: int = 0, **arguments: str) -> Process:
        seconds = len(self.records) / 1000
        return self.add(
            "call",
            seconds,
            thread=self.pid + thread,
            name=name,
            arguments=arguments,
            code=code,
            duration_ns=2000,
        )

    def raises(self, name: str, seconds: float, line: int = 6, text: str = "it went wrong") -> Process:
        return self.add("exception", seconds, name=name, text=text, stack=python_stack(line))

    def exit(self, code: int | None = None) -> Process:
        """Without a code, as the first release logged it."""
        return self.add("summary", 100, calls=10, launches=2, **({} if code is None else {"exit_code": code}))

    def text(self) -> str:
        return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in self.records)


def run_ending(**how: int) -> Process:
    """The log of `cudatrace run` itself."""
    run = Process()
    run.id, run.records = "run", []
    return run.add("run", command=["python", "train.py"], host="node0", **how)
