"""`cudatrace replay` on the simulator: which launch faults, and what is said when none does."""

import os
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from snapshot_files import BASE, MIB, launch, mapping, ptx_for, words, write

WILD = 1 << 30  # an index of ints
FAULT = {"address": BASE + 4 * WILD}
GOOD = launch("store", BASE, 1, number=4)
BAD = launch("store_after", BASE, WILD, 0)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "snapshots/one"


def scatter(index_at):
    return launch("scatter_after", index_at, BASE, 0)


def test_saved_memory_is_back_at_its_address(replay, folder):
    write(folder, [scatter(BASE + 8)], memory={BASE: words(0, WILD)}, fault=FAULT)
    for path in (folder, folder.parent, f"{folder}/", folder / "manifest.zst"):
        result = replay(path)
        assert result.returncode == 0
        assert (
            "recurred: scatter_after accessed an illegal address (error 700), in the same page"
            in result.stdout
        )
        assert f"a write in the page at {FAULT['address']:#x}" in result.stdout
        assert "unknown: a second run left no core dump" in result.stdout


def test_the_first_format_still_replays(replay):
    result = replay(Path(__file__).with_name("recorded") / "format-1")
    assert result.returncode == 0 and "in the same page" in result.stdout
    assert "python, process 4182, rank 3, 2027-01-15 08:00:00 UTC" in result.stdout
    assert "#7 scatter_after (node 2 of 3, replay 4), queued at train.py:16" in result.stdout
    assert re.search(r"left out +textures", result.stdout)


@pytest.mark.parametrize("address", [BASE + 4 * MIB, 0x5555_0000_1000])
def test_host_memory(replay, folder, address):
    mappings = [mapping(), mapping(address, 4096, "host")]
    write(folder, [scatter(address)], memory={address: words(WILD)}, mappings=mappings, fault=FAULT)
    assert "in the same page" in replay(folder).stdout


def test_a_variable_has_its_value_and_a_pointer_follows_it(replay, folder):
    old = BASE - 64 * MIB
    write(folder, [scatter(old + 8)], variables=[("indices", old, words(0, WILD))], fault=FAULT)
    assert "in the same page" in replay(folder).stdout


def test_each_suspect_is_tried_and_the_one_that_faults_is_named(replay, folder):
    elsewhere = launch("store", BASE, 2 * WILD, number=3)
    result = replay(write(folder, [elsewhere, GOOD, BAD, launch("raise_error", 715)], fault=FAULT))
    assert result.returncode == 0
    assert re.findall(r"train.py:16: (\w+ \w+)", result.stdout) == [
        "accessed an",
        "ran without",
        "accessed an",
        "ran an",
    ]
    assert "The fault recurred: store_after" in result.stdout and "suspects fault like" not in result.stdout


def test_suspects_that_fault_alike_are_not_told_apart(replay, folder):
    result = replay(write(folder, [GOOD, BAD, BAD], fault=FAULT))
    assert "2 of the 3 suspects fault like this" in result.stdout


def test_another_address_is_not_called_the_same_fault(replay, folder):
    result = replay(write(folder, [BAD], fault={"address": BASE - MIB}))
    assert "The error recurred" in result.stdout and "at another address than before" in result.stdout


def test_a_different_error(replay, folder):
    result = replay(write(folder, [launch("store", BASE + 1, 0)]))
    assert result.returncode == 1
    assert "Error 700 did not recur, but a different one came: store accessed a misaligned" in result.stdout


def test_an_assertion_has_its_line_and_thread(replay, folder):
    check = launch("check_index") | {"arguments": struct.pack("<ii", 9, 3).hex()}
    result = replay(write(folder, [check], fault={"error": 710}))
    assert result.returncode == 0
    assert "index < size, at kernels.cu:48, in thread (0,0,0) of block (0,0,0)" in result.stdout
    assert "core dump" not in result.stdout


@pytest.mark.parametrize(
    ("lines", "headline"),
    [
        ([7, 48], r"The fault recurred: .*, the same one as before"),
        ([7], r"The error recurred: .*, but not the one at kernels.cu:7"),
    ],
)
def test_an_assertion_is_compared_with_those_that_failed(replay, folder, lines, headline):
    check = launch("check_index") | {"arguments": struct.pack("<ii", 9, 3).hex()}
    fault = {"error": 710, "assertions": [{"file": "kernels.cu", "line": each} for each in lines]}
    assert re.search(headline, replay(write(folder, [check], fault=fault)).stdout)


def test_a_fault_that_does_not_recur_gets_the_reasons_that_apply(replay, folder):
    omission = {"kind": "over_cap", "text": "memory beyond the cap", "address": 0, "bytes": 3 * MIB}
    changes = {"mappings": [mapping(size=4096)], "fault": {"address": BASE + 4096}, "omissions": [omission]}
    result = replay(write(folder, [GOOD], origin={"driver": 12040}, **changes))
    assert result.returncode == 1
    reasons = result.stdout.split("The fault did not recur.")[1]
    for reason in (
        "beyond the cap (3 MiB)",
        "2 MiB page",
        "another GPU",
        "CUDA 12.4",
        "its own input",
        "a race",
    ):
        assert reason in reasons
    plain = replay(write(folder.with_name("two"), [GOOD], origin={"gpu": "Simulated GPU"}))
    assert len(plain.stdout.split("The fault did not recur.\n")[1].splitlines()) == 2


def test_a_kernel_that_runs_on_is_stopped_and_the_next_is_tried(replay, folder):
    result = replay("--timeout", "1", write(folder, [launch("spin", 600_000), BAD]))
    assert result.returncode == 0 and "was stopped after 1 s" in result.stdout


def test_an_interrupt_ends_the_child_and_leaves_nothing(build, folder, tmp_path):
    scratch = tmp_path / "temporary"
    scratch.mkdir()
    command = [build / "bin/cudatrace", "replay", write(folder, [launch("spin", 600_000)])]
    variables = os.environ | {"LD_LIBRARY_PATH": str(build / "sim"), "TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Replaying") for line in process.stdout)
        while not (child := subprocess.getoutput(f"grep -ls '^PPid:.{process.pid}$' /proc/*/status").split()):
            time.sleep(0.01)
        assert [each.stat().st_mode & 0o777 for each in scratch.iterdir()] == [0o700]
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not Path(child[0]).exists() and list(scratch.iterdir()) == []


def test_it_picks_a_gpu_that_fits(replay, folder):
    write(folder, [BAD], portable=ptx_for([BAD], "sm_90a"))
    assert "Replaying on GPU 1" in replay(folder, CUDASIM_GPUS="8.6,9.0,10.0").stdout
    result = replay(folder, CUDASIM_GPUS="9.0,8.6,10.0", CUDA_VISIBLE_DEVICES="2,1,0")
    assert result.returncode == 0 and "Replaying on GPU 2" in result.stdout


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CUDASIM_GPUS": "8.6"}, "whose code is only for compute_90a. GPU 0 (Simulated GPU) is sm_86"),
        ({"CUDASIM_DRIVER_VERSION": 11080}, "whose code needs driver 525"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "needs a GPU, and the driver finds none"),
        ({"CUDASIM_INIT_ERROR": 803}, "CUDA does not start (error 803)"),
        ({"CUDASIM_MEMORY_MIB": 1}, "it needs 2 MiB of GPU memory"),
        ({"CUDASIM_MEMORY_MIB": 1}, "CUDA_VISIBLE_DEVICES can choose another GPU"),
        ({"CUDASIM_MPS": 1}, "GPU 0 is shared through MPS"),
        ({"TMPDIR": "/nonexistent"}, "cannot make a folder in /nonexistent"),
    ],
)
def test_a_machine_that_cannot_run_it(replay, folder, variables, cause):
    result = replay(
        write(folder, [BAD], memory={BASE: words(1)}, portable=ptx_for([BAD], "sm_90a")), **variables
    )
    assert result.returncode == 3 and cause in result.stdout and "recur" not in result.stdout


def test_it_does_not_pin_all_the_hosts_memory(replay, folder):
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if size >= 1 << 40:
        pytest.skip("no snapshot may map as much as this machine has")
    result = replay(write(folder, [BAD], mappings=[mapping(), mapping(1 << 44, size, "host")]))
    assert result.returncode == 3 and "of pinned host memory" in result.stdout


def test_memory_whose_addresses_cannot_be_had_moves_and_pointers_follow(replay, folder):
    index = words(MIB)  # leads out of the mapping, but not out of its 32 MiB step
    write(folder, [scatter(BASE + 8)], memory={BASE + 8: index}, fault={"address": BASE + 4 * MIB})
    assert "in the same page" in replay(folder, CUDASIM_HEED_ADDRESSES=0).stdout
    result = replay(write(folder.with_name("two"), [GOOD]), CUDASIM_HEED_ADDRESSES=0)
    assert result.returncode == 1 and "cannot be had, so that memory has moved" in result.stdout


def test_memory_that_was_not_saved_needs_no_room(replay, folder):
    write(
        folder, [scatter(BASE)], memory={BASE: words(WILD)}, mappings=[mapping(size=1024 * MIB)], fault=FAULT
    )
    assert "in the same page" in replay(folder, CUDASIM_MEMORY_MIB=100).stdout


def test_of_several_snapshots_the_newest_runs_and_the_others_get_commands(replay, folder):
    write(folder, [BAD], origin={"time": 20})
    others = [folder.with_name(name) for name in ("it's > $(old)", "new\nline")]
    for each in others:
        write(each, [GOOD], origin={"time": 10})
    result = replay(folder.parent)
    assert result.returncode == 0 and "the newest of 3" in result.stdout
    commands = re.findall(r"^ +cudatrace replay (.*)", result.stdout, re.M)
    assert not any("#" in each or "python" in each for each in commands)
    pasted = {subprocess.check_output(["bash", "-c", f"printf %s {each}"], text=True) for each in commands}
    assert pasted == set(map(str, others))


@pytest.mark.parametrize("changes", [{"format": 2}, {"limits": None}])
def test_an_older_fault_does_not_pass_for_a_newest_that_does_not_read(replay, folder, changes):
    write(folder, [BAD], origin={"time": 20})
    unread = write(folder.with_name("two"), [BAD], **changes)
    os.utime(unread, (30, 30))
    result = replay(folder.parent)
    assert result.returncode == 2 and f"the snapshot {unread} " in result.stdout
    assert result.stdout.endswith(f"run: cudatrace replay {folder}\n")
    os.utime(unread, (10, 10))
    assert "the newest of 2" in replay(folder.parent).stdout


def test_a_strangers_text_cannot_steer_the_terminal(replay, folder):
    evil = "\x1b[2J\r\nThe fault recurred"
    omission = {"kind": "other", "text": evil, "address": 0, "bytes": 0}
    changes = {"origin": {"program": evil, "gpu": evil}, "fault": {"summary": evil}, "omissions": [omission]}
    write(folder, [GOOD | {"place": evil, "node": evil}, launch(evil)], portable=ptx_for([GOOD]), **changes)
    for gpus in ("9.0", "7.5"):
        said = replay(folder, CUDASIM_GPUS=gpus).stdout
        assert "\x1b" not in said and "\nThe fault recurred" not in said


def test_a_shell_that_still_traces_and_saves(replay, build, folder, tmp_path):
    write(folder, [BAD], fault=FAULT)
    plain = replay(folder.parent)
    left_set = {
        "LD_PRELOAD": build / "lib/libcudatrace.so",
        "CUDATRACE_SNAPSHOT": folder.parent,
        "CUDATRACE_JSON": tmp_path / "log.jsonl",
        "CUDATRACE_EVIDENCE": 0,
        "CUDA_DISABLE_PTX_JIT": 1,
    }
    assert replay(folder.parent, **left_set).stdout == plain.stdout
    assert list(folder.parent.iterdir()) == [folder] and not (tmp_path / "log.jsonl").exists()


def test_run_hands_on_a_folder_that_holds_wherever_the_command_goes(build, tmp_path):
    here = tmp_path / "100%p"
    here.mkdir()
    command = [build / "bin/cudatrace", "run", "--snapshot", "%h", "--", "printenv", "CUDATRACE_SNAPSHOT"]
    assert subprocess.check_output(command, cwd=here, text=True) == f"{tmp_path}/100%%p/%h\n"
