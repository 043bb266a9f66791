"""Lets one program at a time fault on a real GPU. Several at once can take it out of service."""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path


@contextlib.contextmanager
def gpu_turn():
    """Waits for the user's other tests, in whichever thread or process they run. Turns do not nest."""
    with Path(tempfile.gettempdir(), f"cudatrace-tests-{os.getuid()}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
