"""Runs programs plainly and under the preload, and reads what the preload wrote."""

import json
import os
import subprocess
from dataclasses import dataclass


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    records: list

    @property
    def alarms(self):
        """Every error and warning."""
        return [record for record in self.records if record.get("severity") in ("error", "warning")]

    @property
    def standing_alarms(self):
        """Those that no later finding replaced. Numbers count within a process, so trace only one."""
        replaced = {number for record in self.records for number in record.get("supersedes", [])}
        return [alarm for alarm in self.alarms if alarm["number"] not in replaced]

    @property
    def calls(self):
        return sum(record["calls"] for record in self.records if record["type"] == "summary")


def run(command, folder, library=None, env=None, timeout=300):
    """Runs the command in a new folder, with empty compiler caches. Traces it if given the library."""
    folder.mkdir()
    settings = {
        "TRITON_CACHE_DIR": folder / "triton",
        "TORCHINDUCTOR_CACHE_DIR": folder / "inductor",
        "CUPY_CACHE_DIR": folder / "cupy",
        # Many programs share the processor and the GPU.
        "OMP_NUM_THREADS": 1,
        "TORCHINDUCTOR_COMPILE_THREADS": 1,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **({"LD_PRELOAD": library, "CUDATRACE_JSON": folder / "%p.jsonl"} if library else {}),
        **(env or {}),
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUDATRACE_")}
    result = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env={**inherited, **{name: str(value) for name, value in settings.items()}},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    records = [json.loads(line) for log in folder.glob("*.jsonl") for line in log.read_text().splitlines()]
    return Run(result.returncode, result.stdout, result.stderr, records)


def has_marked_line(stack, source, mark="CAUSE"):
    """Whether the stack holds the line of the source that ends with the mark."""
    lines = source.read_text().splitlines()
    marked = {(source.name, number) for number, text in enumerate(lines, 1) if text.endswith(mark)}
    return any((os.path.basename(frame.get("file") or ""), frame.get("line")) in marked for frame in stack)
