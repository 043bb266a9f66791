"""Each kind of fault, replayed on a GPU from a snapshot that no collector made."""

import re
import shutil

import pytest
from gpu_needs import needs_gpu
from gpu_turn import gpu_turn
from kinds import KINDS, SOURCE, lines_of, write_kind
from nvcc import compile_program
from snapshot_files import replay

pytestmark = needs_gpu


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    path = tmp_path_factory.mktemp("code") / "faults.cubin"
    return compile_program(SOURCE, path, "-arch=native", "-cubin", "-lineinfo").read_bytes()


def replayed(build, *arguments):
    with gpu_turn():
        result = replay(build, *arguments)
    print(result.stdout)
    assert result.returncode == 0
    return result.stdout


def lines_in(text):
    return [int(line) for line in re.findall(r"faults\.cu:(\d+) in ", text)]


@pytest.mark.parametrize("kind", KINDS)
def test_the_line_block_and_warp(build, cubin, tmp_path, kind):
    said = replayed(build, write_kind(tmp_path / "one", kind, cubin))
    assert lines_in(said) == lines_of(kind) and "block (3,0,0), warp 0" in said


def test_a_cluster_at_the_low_addresses_of_pooled_memory(build, cubin, tmp_path):
    cluster = {"id": 4, "value": [2, 1, 1, 0, 0, 0, 0, 0]}
    folder = write_kind(tmp_path / "one", "inlined", cubin, base=0x3_0200_0000, attributes=[cluster])
    assert "block (3,0,0), warp 0" in replayed(build, folder)


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_the_sanitizer_adds_the_thread(build, cubin, tmp_path):
    said = replayed(build, "--sanitize", write_kind(tmp_path / "one", "inlined", cubin))
    assert "thread (9,0,0) of block (3,0,0)" in said and f"faults.cu:{lines_of('inlined')[0]}" in said
