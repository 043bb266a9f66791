"""Where a replay says that the fault is, from core dumps and sanitizer logs of an H100 with driver 580.

The simulator's kernel stands in for the fault, and the recording for what the driver or the sanitizer writes.
"""

import gzip
import random
import re
from pathlib import Path

import pytest
from kinds import KINDS, lines_of
from snapshot_files import BASE, launch, write

RECORDED = Path(__file__).with_name("recorded")
DUMPS = [*KINDS, "called-debug"]


def recorded(name):
    return gzip.decompress((RECORDED / f"{name}.gz").read_bytes())


@pytest.fixture
def snapshot(tmp_path):
    return write(tmp_path / "one", [launch("store", BASE, 1 << 34, block=[64, 1, 1])])


def with_dump(replay, tmp_path, kernel, dump):
    """The kernel faults as `store` does, and the simulator leaves the dump as its own."""
    (tmp_path / "dump").write_bytes(dump)
    folder = tmp_path / kernel
    if not folder.exists():
        write(folder, [launch(kernel, BASE, 1 << 34, block=[64, 1, 1])])
    result = replay(folder, CUDASIM_CORE_DUMP=tmp_path / "dump", CUDASIM_UNKNOWN_KERNELS="store")
    assert result.returncode == 0
    return result.stdout


@pytest.mark.parametrize("name", DUMPS)
def test_the_lines_block_and_warp(replay, tmp_path, name):
    kind = name.split("-")[0]
    said = with_dump(replay, tmp_path, KINDS[kind][0], recorded(f"{name}.dump"))
    assert [int(line) for line in re.findall(r"faults\.cu:(\d+) in ", said)] == lines_of(kind)
    assert "block (3,0,0), warp 0, which is threads (0,0,0) to (31,0,0)" in said
    assert "another place" not in said


def test_a_store_whose_warp_has_ended_gives_only_its_line(replay, tmp_path):
    said = with_dump(replay, tmp_path, "scatter", recorded("store-bare.dump"))
    assert f"faults.cu:{lines_of('store')[0]} in scatter" in said and "the warp had ended" in said


def test_code_without_lines_gives_the_offset(replay, tmp_path):
    dump = recorded("called-debug.dump").replace(b".debug_line", b".other_line")
    said = with_dump(replay, tmp_path, "far_gather", dump)
    assert re.search(r"in +far_look_up\+0x[0-9a-f]+\n +far_gather\+0x", said) and "-lineinfo" in said


def test_a_dump_that_is_cut_or_damaged_costs_only_the_place(replay, tmp_path):
    dump = recorded("called-debug.dump")
    assert "did not finish its core dump" in with_dump(replay, tmp_path, "far_gather", dump[:70_000])
    chance = random.Random(1)
    used = [at for at, byte in enumerate(dump) if byte]
    for _ in range(10):
        damaged = bytearray(dump)
        for at in chance.sample(used[30:], 200):
            damaged[at] = chance.randrange(256)
        assert "The fault recurred" in with_dump(replay, tmp_path, "far_gather", damaged)


def sanitized(replay, snapshot, tmp_path, log, **variables):
    """With a stand-in that leaves the log and runs the program."""
    tool = tmp_path / "toolkit/bin/compute-sanitizer"
    tool.parent.mkdir(parents=True)
    (tmp_path / "log").write_bytes(log)
    tool.write_text(
        '#!/bin/sh\nuntil [ "$1" = --log-file ]; do shift; done\n/bin/cp "$LOG" "$2"\nshift 2\n'
        'CUDASIM_HEED_ADDRESSES=${HEED:-1} "$@"\n'
    )
    tool.chmod(0o755)
    variables = variables or {"PATH": tool.parent}
    return replay("--sanitize", snapshot, LOG=tmp_path / "log", **variables)


def test_the_sanitizers_flood_is_one_entry(replay, snapshot, tmp_path):
    said = sanitized(replay, snapshot, tmp_path, recorded("flood.log")).stdout
    assert said.count("Invalid __global__ read of size 4 bytes") == 1 and "nearest allocation" not in said
    assert re.search(r"in +faults.cu:5 in look_up\n +faults.cu:10 in gather\n", said)
    assert "thread (0,0,0) of block (0,0,0), the first of 256 reports" in said


def test_the_sanitizer_is_found_in_the_toolkit(replay, snapshot, tmp_path):
    found = {"PATH": "/nonexistent", "CUDA_HOME": tmp_path / "toolkit"}
    said = sanitized(replay, snapshot, tmp_path, recorded("trap.log"), **found).stdout
    assert "Trace/breakpoint trap" in said and "thread (9,0,0) of block (3,0,0)\n" in said


def test_a_sanitizer_that_reports_nothing_is_quoted_and_the_dump_is_tried(replay, snapshot, tmp_path):
    log = b"========= Error: Device not supported\n========= ERROR SUMMARY: 1 error\n"
    result = sanitized(replay, snapshot, tmp_path, log)
    assert result.returncode == 0 and "It said: Error: Device not supported" in result.stdout
    assert "core dump" in result.stdout


def test_a_second_run_that_faults_elsewhere_is_flagged(replay, tmp_path):
    """A stand-in for the sanitizer swaps the snapshot between the plain run and the one for the dump."""
    first, second = (write(tmp_path / str(bit), [launch("far_gather", BASE, 1 << bit)]) for bit in (30, 31))
    tool = tmp_path / "compute-sanitizer"
    tool.write_text('#!/bin/sh\n/bin/cp "$SECOND"/* "$FIRST"\n')
    tool.chmod(0o755)
    (tmp_path / "dump").write_bytes(recorded("called-debug.dump"))
    staged = {"CUDASIM_CORE_DUMP": tmp_path / "dump", "CUDASIM_UNKNOWN_KERNELS": "store"}
    said = replay("--sanitize", first, PATH=tmp_path, FIRST=first, SECOND=second, **staged).stdout
    assert re.search(r"second run, which faulted in another place than the first\n +in .*faults.cu", said)


def test_memory_that_had_to_move_under_the_sanitizer_is_mentioned(replay, snapshot, tmp_path):
    found = {"PATH": tmp_path / "toolkit/bin", "HEED": 0}
    said = sanitized(replay, snapshot, tmp_path, recorded("flood.log"), **found).stdout
    assert re.search("under the sanitizer, the addresses .* has moved", said)


def test_what_only_the_sanitizer_sees_is_not_called_the_fault(replay, tmp_path):
    healthy = write(tmp_path / "healthy", [launch("store", BASE, 1)])
    result = sanitized(replay, healthy, tmp_path, recorded("flood.log"))
    assert result.returncode == 1 and "did not recur" in result.stdout and "faults.cu:5" in result.stdout


@pytest.mark.skipif(any(Path("/usr/local/cuda").glob("*/compute-sanitizer")), reason="this machine has it")
def test_without_the_sanitizer(replay, snapshot):
    result = replay("--sanitize", snapshot, PATH="/nonexistent", CUDA_HOME="", CUDA_PATH="")
    assert result.returncode == 3 and "--sanitize needs compute-sanitizer" in result.stdout
