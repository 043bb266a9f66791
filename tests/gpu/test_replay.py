"""On a GPU, a fault's snapshot is taken, and its replay in a fresh process finds the line and the block."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from gpu_needs import PYTHON, needs_gpu, require_packages
from gpu_runs import Run, run
from gpu_turn import gpu_turn
from nvcc import compile_program

pytestmark = needs_gpu

NATIVE = Path(__file__).with_name("faulty") / "replayed.cu"
SCRIPT = NATIVE.with_suffix(".py")
BUILDS = {
    "closed": ["-arch=native"],
    "linked": ["-arch=native", "-rdc=true", "-cudart=shared"],
    "ptx": ["-gencode=arch=compute_75,code=compute_75"],
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Stripped, and with a static cudart unless it says otherwise."""
    folder = tmp_path_factory.mktemp("programs")

    def build(name):
        return compile_program(NATIVE, folder / name, "-lineinfo", "-Xlinker=-s", *BUILDS[name])

    with ThreadPoolExecutor() as compilers:
        return dict(zip(BUILDS, compilers.map(build, BUILDS)))


@dataclass
class Replayed:
    taking: Run
    status: int
    text: str
    stored_bytes: int

    def finds(self, source, mark):
        lines = enumerate(source.read_text().splitlines(), 1)
        (line,) = (number for number, text in lines if text.endswith(f" {mark}"))
        assert self.status == 0 and re.search(rf"{source.name}:{line}\b", self.text)
        assert re.search(r"block \(?5, ?0, ?0", self.text)


@pytest.fixture
def replayed(build, tmp_path):
    def take_and_replay(*command, flags=(), **settings):
        folder = tmp_path / "snapshots"
        with gpu_turn():
            settings = {"CUDATRACE_SNAPSHOT": folder, **settings}
            taking = run(command, tmp_path / "run", build / "lib/libcudatrace.so", settings)
            print(taking.stderr[-6000:])
            replay = subprocess.run(
                [build / "bin/cudatrace", "replay", *flags, folder],
                capture_output=True,
                text=True,
                timeout=120,
            )
        print(replay.stdout, replay.stderr)
        stored = sum(each.stat().st_size for each in folder.glob("*/*"))
        return Replayed(taking, replay.returncode, replay.stdout, stored)

    return take_and_replay


@pytest.mark.parametrize("what", ["gather", "table", "variables", "demanding", "neighbour", "virtual"])
def test_a_closed_binary(replayed, programs, what):
    replayed(programs["closed"], what).finds(NATIVE, what.upper())


@pytest.mark.parametrize("name", ["linked", "ptx"])
def test_variables_of_code_that_is_linked_or_compiled_late(replayed, programs, name):
    replayed(programs[name], "variables").finds(NATIVE, "VARIABLES")


def test_a_virtual_call_in_linked_code(replayed, programs):
    replayed(programs["linked"], "virtual").finds(NATIVE, "VIRTUAL")


def test_an_object_on_the_devices_own_heap(replayed, programs):
    replayed(programs["closed"], "heap").finds(NATIVE, "VIRTUAL")


def test_a_graph_node(replayed, programs):
    result = replayed(programs["closed"], "graph")
    result.finds(NATIVE, "GATHER")
    assert "node 2 of 2, replay 2" in result.text


def test_several_suspects(replayed, programs):
    result = replayed(programs["closed"], "suspects")
    assert len(result.taking.alarms[0]["suspects"]) == 3
    result.finds(NATIVE, "SUSPECTS")
    assert "recurred: late_gather" in result.text


def test_a_fault_that_does_not_recur(replayed, programs):
    result = replayed(programs["closed"], "forgetful")
    assert result.taking.stdout == "700\n"
    assert result.status == 1 and "did not recur" in result.text


def test_under_the_guard(replayed, programs):
    replayed(programs["closed"], "table", CUDATRACE_GUARD=1).finds(NATIVE, "TABLE")


def test_the_sanitizer_adds_the_thread(replayed, programs):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    result = replayed(programs["closed"], "variables", flags=["--sanitize"])
    result.finds(NATIVE, "VARIABLES")
    assert re.search(r"thread \(?9, ?0, ?0", result.text)


def test_nvrtc(replayed):
    require_packages("cupy")
    result = replayed(PYTHON, SCRIPT, "cupy")
    assert result.status == 0 and re.search(r"\.cu:3\b", result.text)
    assert re.search(r"block \(?5, ?0, ?0", result.text)


def test_triton(replayed):
    require_packages("torch", "triton")
    result = replayed(PYTHON, SCRIPT, "triton")
    result.finds(SCRIPT, "TRITON")
    assert result.stored_bytes < 1 << 20


def test_pytorch_saves_the_tensors_and_not_their_pool(replayed):
    require_packages("torch")
    result = replayed(PYTHON, SCRIPT, "torch")
    assert result.status == 0 and "ind_dim_size" in result.text
    assert result.stored_bytes < 16 << 20
