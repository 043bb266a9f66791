"""The collectors against each layout of the simulated kernel driver, and against a real one."""

import collections
import json
import os
import subprocess
from pathlib import Path

import pytest
from gpu_turn import gpu_turn

ON_GPU = os.environ.get("CUDATRACE_TEST_GPU", "0") != "0"
sim_only = pytest.mark.skipif(ON_GPU, reason="needs the simulated driver")
KERNELS = Path(__file__).resolve().parents[1] / "sim/kernels.cu"
STORE_LINE = KERNELS.read_text().splitlines().index("  if (first_thread()) out[offset] = 1;") + 1
RELEASES = [
    "515.43.04",
    "525.60.11",
    "535.54.03",
    "550.40.07",
    "550.54.14",
    "580.65.06",
    "590.44.01",
    "595.45.04",
]
releases = pytest.mark.parametrize("release", RELEASES[-1:] if ON_GPU else RELEASES)
MIB = 1 << 20
WHOLE = [str(4 * MIB)]
PAGE = ["0x10000000000 write"]
ASSERTION = "kernels.cu|void check_index(int, int)|index < size|"


@pytest.fixture
def collect(build):
    def run(scenario, image="kernels.cubin", **variables):
        env = {**os.environ, **variables}
        if not ON_GPU:
            env["LD_LIBRARY_PATH"] = str(build / "sim")
        command = [build / "evidence/collect", scenario, build / "evidence" / image]
        with gpu_turn():
            result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        told = collections.defaultdict(list, stderr=result.stderr)
        for line in result.stdout.splitlines():
            name, value = line.split("=", 1)
            told[name].append(value)
        return told

    return run


@releases
def test_a_wild_store_gives_its_page(collect, release):
    told = collect("wild", CUDASIM_MODULE=release)
    assert told["buffer"] == WHOLE
    if release.startswith("515"):
        assert told["page"] == []
        assert "515.43.04 does not tell the faulting page" in told["lacking"][0]
    else:
        assert (told["page"], told["warp"], told["lacking"]) == (PAGE, [], [])


def test_an_atomic_is_told_from_a_store(collect):
    assert collect("atomic")["page"] == ["0x10000000000 atomic"]


@releases
def test_a_misaligned_store_gives_its_address_kernel_and_line(collect, release):
    told = collect("misaligned", CUDASIM_MODULE=release)
    assert told["warp"] == ["0x9 write misaligned global"]
    assert told["holds"] == ["yes", "no", "no"]
    assert told["frame"] == [f"store(int*, long) kernels.cu:{STORE_LINE}"]


def test_code_that_the_driver_compiled_is_found_or_unknown(collect):
    told = collect("misaligned", "kernels.ptx")
    assert told["holds"] == (["yes", "no", "no"] if ON_GPU else ["unknown"] * 3)
    assert told["frame"] == ([f"store(int*, long) kernels.cu:{STORE_LINE}"] if ON_GPU else [])


@releases
def test_memory_reads_wherever_it_is_mapped(collect, release):
    told = collect("kinds_of_memory", CUDASIM_MODULE=release)
    assert (told["pooled"], told["mapped"], told["freed"]) == ([str(40 * MIB)], WHOLE, ["0 unmapped"])


def test_reading_stops_at_the_budget(collect):
    assert collect("wild", CUDATRACE_EVIDENCE_MAX_SIZE="1500K")["buffer"] == [f"{1500 * 1024} exhausted"]


def test_an_assertion_is_overheard_and_still_printed(collect):
    told = collect("assertion")
    assert (told["assertion"], told["printed"]) == ([ASSERTION + "0"], ["1"])
    assert told["stderr"] == collect("assertion", CUDATRACE_EVIDENCE="0")["stderr"]
    assert told["stderr"].endswith("thread: [0,0,0] Assertion `index < size` failed.\n")


@sim_only
def test_of_thousands_of_assertions_a_few_are_kept(collect):
    told = collect("assertion", CUDASIM_ASSERTING_THREADS="3000")
    assert told["assertion"] == [f"{ASSERTION}{thread}" for thread in range(8)]
    assert told["printed"] == ["3000"]


@sim_only
def test_a_late_assertion_is_waited_for_but_not_for_ever(collect):
    assert collect("assertion", CUDASIM_PRINT_MS="5")["printed"] == ["1"]
    assert collect("assertion", CUDASIM_PRINT_MS="600000")["printed"] == []


def test_a_fault_is_told_once(collect):
    told = collect("asked_twice")
    assert (told["error"], told["page"]) == (["700", "700"], PAGE)


def test_each_context_is_asked(collect):
    assert collect("second_context")["page"] == PAGE


@sim_only
def test_nothing_is_left_of_a_destroyed_context(collect):
    told = collect("destroyed_context")
    assert (told["page"], told["warp"], told["assertion"]) == (PAGE, [], [])


@sim_only
def test_each_gpu_has_its_own_fault_and_memory(collect):
    told = collect("two_gpus", CUDASIM_GPUS="9.0,9.0")
    assert told["page"] == ["0x20000000000 atomic", *PAGE]
    assert (told["second"], told["buffer"]) == ([str(MIB)], WHOLE)


@sim_only
@pytest.mark.parametrize(
    ("machine", "says"),
    [
        ({"CUDASIM_MODULE": "none"}, "libcuda was not heard|WSL 2"),
        ({"CUDASIM_MODULE": "470.256.02"}, "driver 470.256.02"),
        ({"CUDASIM_MODULE": "900.1"}, "driver 900.1"),
        ({"CUDASIM_MODULE": "535.54.03", "CUDASIM_MODULE_LAYOUT": "580.65.06"}, "driver 535.54.03"),
        ({"CUDASIM_REFUSE": "version"}, "its version"),
        ({"CUDASIM_REFUSE": "debugger"}, "no records"),
        ({"CUDASIM_REFUSE": "debugger", "CUDASIM_MODULE": "515.43.04"}, "no records"),
        ({"CUDASIM_REFUSE": "debugger", "CUDASIM_MODULE": "525.60.11"}, "no records"),
        ({"CUDASIM_MPS": "1"}, "MPS"),
    ],
)
def test_without_the_kernel_driver_only_assertions_are_left(collect, machine, says):
    for scenario in ("wild", "misaligned"):
        told = collect(scenario, **machine)
        assert told["page"] == told["warp"] == []
        assert told["buffer"][0].split()[0] == "0"
        assert any(words in told["lacking"][0] for words in says.split("|"))
    assert collect("assertion", **machine)["printed"] == ["1"]


@sim_only
def test_a_refusal_costs_only_what_was_refused(collect):
    told = collect("wild", CUDASIM_REFUSE="pages")
    assert (told["page"], told["buffer"]) == ([], WHOLE)
    assert "gVisor" in told["lacking"][0]
    told = collect("misaligned", CUDASIM_REFUSE="memory")
    assert (told["warp"], told["holds"], told["buffer"]) == (["0x9 unknown"], ["unknown"] * 3, ["0"])
    assert told["lacking"] == ["reading GPU memory was refused"]


@sim_only
def test_short_answers_are_not_believed(collect):
    told = collect("wild", CUDASIM_SHORT_ANSWERS="1")
    assert (told["page"], told["buffer"]) == ([], [str(MIB)])
    assert collect("misaligned", CUDASIM_SHORT_ANSWERS="1")["warp"] == []


def test_the_option_turns_all_of_it_off(collect):
    for scenario in ("wild", "assertion"):
        told = collect(scenario, CUDATRACE_EVIDENCE="0")
        assert (told["page"], told["assertion"], told["buffer"]) == ([], [], ["0 unmapped"])
        assert "CUDATRACE_EVIDENCE" in told["lacking"][0]


@pytest.mark.parametrize(
    ("refused", "pages", "memory"),
    [("", 1, 1), pytest.param("pages", 0, 1, marks=sim_only), pytest.param("memory", 1, 0, marks=sim_only)],
)
def test_the_doctor_says_which_evidence_there_is(build, refused, pages, memory):
    env = {**os.environ, "CUDASIM_REFUSE": refused}
    if not ON_GPU:
        env["LD_LIBRARY_PATH"] = str(build / "sim")
    result = subprocess.run([build / "bin/cudatrace", "doctor", "--json"], env=env, capture_output=True)
    (row,) = (row for row in json.loads(result.stdout)["gpus"][0]["facts"] if row["name"] == "evidence")
    assert row["values"] == {"pages": pages, "instructions": 1, "memory": memory}
    assert ("refused" in row["detail"]) == bool(refused)
