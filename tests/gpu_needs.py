"""Skips a test on a machine that lacks a GPU or a Python package."""

import os
import subprocess

import pytest

# The interpreter that has PyTorch and the other packages; it need not be the one that runs pytest.
PYTHON = os.environ.get("PYTHON", "python3")


def has_gpu():
    return subprocess.getoutput("nvidia-smi -L").startswith("GPU 0")


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs a GPU")


def require_packages(*names):
    probe = f"import importlib.util; print(*(n for n in {names} if not importlib.util.find_spec(n)))"
    missing = subprocess.check_output([PYTHON, "-c", probe], text=True).strip()
    if missing:
        pytest.skip(f"{PYTHON} lacks {missing}")
