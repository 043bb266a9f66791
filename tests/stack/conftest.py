import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def probe(build):
    return build / "probe/libstack_probe.so"


@pytest.fixture
def run(probe, tmp_path):
    """Runs a command in the test's folder, expects success and returns its output."""

    def run_command(*command, **options):
        environment = os.environ | {"STACK_PROBE": str(probe), "PYTHONPATH": str(Path(__file__).parent)}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run_command
