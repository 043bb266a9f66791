"""Confidence intervals over sets of processes, and the verdict on each limit."""

from __future__ import annotations

import json
import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Sequence

MEMORY_LIMIT_MIB = 64
# A limit on a ratio is judged only by an interval narrower than this.
WIDEST_RATIO_INTERVAL = 0.04

# Student's t for a two-sided 95% interval, by degrees of freedom.
STUDENT_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262,
             10: 2.228, 11: 2.201, 13: 2.160, 15: 2.131, 20: 2.086, 30: 2.042, 60: 2.000}  # fmt: skip


def paired_ratio(times: Sequence[float], *baselines: Sequence[float]) -> float:
    """The median, over rounds, of a time against the geometric mean of the same round's baselines."""
    baseline = map(statistics.geometric_mean, zip(*baselines))
    return statistics.median(time / base for time, base in zip(times, baseline))


@dataclass
class Figure:
    """One quantity, sampled once per set of processes: rounds within a process are not independent."""

    name: str
    unit: str  # "x" for a ratio
    limit: float | None = None
    samples: list[float] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.samples)

    @property
    def interval(self) -> tuple[float, float] | None:
        count = len(self.samples)
        if count < 2:
            return None
        t = STUDENT_T[max(degrees for degrees in STUDENT_T if degrees < count)]
        margin = t * statistics.stdev(self.samples) / math.sqrt(count)
        return self.mean - margin, self.mean + margin

    @property
    def verdict(self) -> str | None:
        if self.limit is None:
            return None
        if self.interval is None and self.unit != "MiB":  # memory, unlike time, repeats from run to run
            return "unclear"
        low, high = self.interval or (self.mean, self.mean)
        if low > self.limit:
            return "fails"
        narrow = self.unit == "x" and high - low < WIDEST_RATIO_INTERVAL
        if narrow or (self.unit != "x" and high <= self.limit):
            return "holds"
        return "holds, wide" if high <= self.limit else "unclear"

    def row(self) -> str:
        digits = 3 if self.unit == "x" else 2
        spread = (
            "{:.{digits}f} to {:.{digits}f}".format(*self.interval, digits=digits) if self.interval else ""
        )
        judged = f"limit {self.limit:g}: {self.verdict}" if self.limit is not None else ""
        value = f"{self.mean:9.{digits}f} {self.unit:<3}"
        return f"{self.name:<46}{value} {spread:>19}  n={len(self.samples):<3} {judged}".rstrip()


class Results:
    """All figures so far. The JSON file is rewritten as they grow, so a run cut short loses little."""

    def __init__(self, path: Path | None, machine: dict[str, str]) -> None:
        self.path = path
        self.machine = machine
        self.figures: dict[str, Figure] = {}
        self.rounds: list[dict[str, object]] = []
        self.problems: list[str] = []

    def add(self, name: str, value: float, unit: str, limit: float | None = None) -> None:
        self.figures.setdefault(name, Figure(name, unit, limit)).samples.append(value)

    def problem(self, text: str) -> None:
        print(f"problem: {text}", flush=True)
        self.problems.append(text)

    def table(self, first: int) -> str:
        rows = [figure.row() for figure in list(self.figures.values())[first:]]
        return "\n".join([f"{'':<46}{'mean':>9}     {'95% interval':>19}", *rows])

    def save(self) -> None:
        if not self.path:
            return
        figures = [
            {**vars(figure), "mean": figure.mean, "interval": figure.interval, "verdict": figure.verdict}
            for figure in self.figures.values()
        ]
        content = {
            "machine": self.machine,
            "figures": figures,
            "problems": self.problems,
            "rounds": self.rounds,
        }
        self.path.write_text(json.dumps(content) + "\n")
