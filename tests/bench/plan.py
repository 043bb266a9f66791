"""What to measure and for how long."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from contenders import Contender, known_contenders


@dataclass(frozen=True)
class Plan:
    library: Path
    build: Path
    contenders: list[Contender]
    workloads: list[str]
    sets: int
    rounds_factor: float
    seconds: float  # for each part
    core: int
    launches: int  # in the memory part

    def named(self, *names: str) -> list[Contender]:
        return [known_contenders(self.library)[name] for name in names]

    def set_numbers(self) -> Iterator[int]:
        """Counts from 1, and stops early rather than begin a set that would overrun the time limit."""
        start = previous = time.monotonic()
        for number in range(1, self.sets + 1):
            now = time.monotonic()
            if now - start + (now - previous) > self.seconds:
                return
            previous = now
            yield number
