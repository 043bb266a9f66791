"""Compiles a CUDA program where it is to run, so that a GPU machine needs only nvcc and dist/."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

PROJECT_NVCC = Path(__file__).resolve().parent.parent / ".deps/cuda/bin/nvcc"


def compile_program(source: Path, program: Path, *flags: str) -> Path:
    nvcc = Path(shutil.which(PROJECT_NVCC) or shutil.which("nvcc") or PROJECT_NVCC).resolve()
    libraries = nvcc.parent.parent / "lib64"
    # A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH put the simulated runtime first.
    linking = ["-Xlinker", f"--enable-new-dtags,-rpath={libraries}"]
    subprocess.run([str(nvcc), "-std=c++20", str(source), "-o", str(program), *linking, *flags], check=True)
    return program
