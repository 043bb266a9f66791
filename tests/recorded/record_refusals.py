"""Runs gpu/rejected on a GPU with each runtime, and saves the evidence of its cases in refusals/."""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))  # pytest does the same, but this file runs by itself

from record import PATIENCE_SECONDS, portable  # noqa: E402
from refusals import CASES, build_program, by_case  # noqa: E402


def record(command, recorder, log):
    """The evidence and the program's standard error share a file, so that each case has its own."""
    env = {
        **os.environ,
        "LD_PRELOAD": str(recorder),
        "RECORD_EVIDENCE": str(log),
        "CUDATRACE_LOG": os.devnull,
        "CUDATRACE_STATIC_RUNTIME": "0",
    }
    with log.open("a") as errors:
        subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=errors, timeout=PATIENCE_SECONDS)
    return {name: text.splitlines()[0] for name, text in by_case(log.read_text()).items() if text}


def save(lines, path):
    evidence = {name: portable(json.loads(line)) for name, line in lines.items()}
    path.write_bytes(gzip.compress(json.dumps(evidence).encode(), mtime=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--recorder", type=Path, default=HERE.parents[1] / "build/lib/libcudatrace_recorder.so"
    )
    parser.add_argument("--out", type=Path, default=HERE / "refusals")
    options = parser.parse_args()
    recorder = options.recorder.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for runtime in ("shared", "static"):
            program = build_program(folder / runtime, runtime)
            found = record([program], recorder, folder / f"{runtime}.log")
            lines = {case.name: found[case.name] for case in CASES.values() if case.runs in ("both", runtime)}
            for case in CASES.values():
                if case.runs == "alone" and runtime == "shared":
                    lines.update(record([program, case.name], recorder, folder / f"{case.name}.log"))
            save(lines, options.out / f"{runtime}.json.gz")


if __name__ == "__main__":
    main()
