"""Inputs built with the real nvcc, and a way to run the command on them."""

import json
import os
import subprocess

import pytest
from nvcc import PROJECT_NVCC

SOURCE = """
template <typename T, int N> __global__ void fill(T* out) { out[threadIdx.x] = N; }
int main() { fill<float, 7><<<1, 32>>>(nullptr); }
"""

RECIPES = {
    "turing": "-gencode arch=compute_75,code=sm_75",
    "portable": "-arch=sm_80",
    "linked": "-arch=sm_80 -rdc=true",
    "shared_runtime": "-arch=sm_80 -cudart shared",
    "libfill.so": "-shared -Xcompiler=-fPIC -gencode arch=compute_90a,code=sm_90a",
    "libfill.a": "-lib -arch=sm_80",
    "fill.o": "-c -arch=sm_80 -rdc=true",
    "zstd.fatbin": "-fatbin --compress-mode=size -arch=sm_80 -gencode arch=compute_100f,code=sm_100f",
    "lz4.fatbin": "-fatbin --compress-mode=speed -Xfatbin=-compress-all -arch=sm_80",
    "specific.cubin": "-cubin -arch=sm_100a",
    "family.cubin": "-cubin -arch=sm_100f",
    "fill.ptx": "-ptx -arch=sm_80",
}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives the path of a file of RECIPES, which is compiled on first use."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "fill.cu").write_text(SOURCE)

    def get(name):
        if not (folder / name).exists():
            command = [PROJECT_NVCC.resolve(), "fill.cu", "-o", name, *RECIPES[name].split()]
            subprocess.run(command, cwd=folder, check=True)
        return folder / name

    return get


class Inspect:
    def __init__(self, cudatrace):
        self.cudatrace = cudatrace
        # No GPU is present, and no variable of the caller's changes a verdict.
        self.env = {"PATH": os.environ["PATH"], "CUDA_VISIBLE_DEVICES": ""}

    def command(self, *arguments):
        return [self.cudatrace, "inspect", *map(str, arguments)]

    def __call__(self, *arguments, **env):
        return subprocess.run(
            self.command(*arguments), env=self.env | env, capture_output=True, text=True, timeout=60
        )

    def json(self, *arguments, **env):
        result = self(*arguments, "--json", **env)
        document = json.loads(result.stdout)
        assert document["status"] == ["can-run", "cannot-run", "bad-input"][result.returncode]
        return document

    def verdict(self, *arguments, **env):
        [file] = self.json(*arguments, **env)["files"]
        [verdict] = file["verdicts"]
        return verdict


@pytest.fixture(scope="session")
def inspect(build):
    return Inspect(build / "bin/cudatrace")
