"""Runs each fault of programs/ on a GPU, one at a time, and saves its evidence as NAME.json.gz."""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))  # pytest does the same, but this file runs by itself

from gpu_turn import gpu_turn  # noqa: E402
from nvcc import compile_program  # noqa: E402

KEPT_BYTES = 16384
PATIENCE_SECONDS = 60


def portable(value):
    """Cuts buffers short, and folders out of paths."""
    if isinstance(value, dict):
        return {key: portable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [portable(each) for each in value]
    if isinstance(value, str):
        return re.sub(r"/(?:[\w.+-]+/)+", "", value[: 2 * KEPT_BYTES])
    return value


def record(command, name, options, folder):
    raw = folder / f"{name}.jsonl"
    env = {**os.environ, "LD_PRELOAD": str(options.recorder.resolve()), "RECORD_EVIDENCE": str(raw)}
    with gpu_turn():
        done = subprocess.run(
            [*command, name], env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
    print(f"--- {name}", *re.findall(r"^cudatrace\[.*(?:\n  .*)*", done.stderr, re.M), sep="\n", flush=True)
    if not raw.exists():
        print(f"no evidence: {done.stderr[-500:]}")
        return
    evidence = portable(json.loads(raw.read_text().splitlines()[0]))
    (options.out / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(evidence).encode(), mtime=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--recorder", type=Path, default=HERE.parents[1] / "build/lib/libcudatrace_recorder.so"
    )
    parser.add_argument("--out", type=Path, default=HERE / "evidence")
    parser.add_argument("--only", default="", help="only names that match this pattern")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = ["-g", "-lineinfo", "--extended-lambda", "-arch=native"]
        native = compile_program(HERE / "programs/faults.cu", folder / "faults", *flags)
        for command in ([native], [sys.executable, HERE / "programs/torch_faults.py"]):
            for fault in subprocess.check_output([*command, "list"], text=True).split():
                if re.search(options.only, fault):
                    record(command, fault, options, folder)


if __name__ == "__main__":
    main()
