"""The doctor and its self-test pass on a real, healthy GPU."""

import json
import subprocess

from gpu_needs import needs_gpu
from gpu_turn import gpu_turn


@needs_gpu
def test_doctor_passes(build):
    command = [build / "bin/cudatrace", "doctor", "--json", "--device", "0", "--self-test"]
    with gpu_turn():
        result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    report = json.loads(result.stdout)
    rows = report["gpus"][0]["checks"] + report["self_test"]
    assert [row for row in rows if row["status"] not in ("passed", "skipped")] == []
    assert {"ptx-jit", "memory", "bad-address"} <= {row["name"] for row in rows if row["status"] == "passed"}
    assert result.returncode == 0
