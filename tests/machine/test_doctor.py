"""cudatrace doctor on a driver whose GPU is the processor, with faults planted in it."""

import json
import os
import subprocess

import pytest

CHECKS = ["launch", "ptx-jit", "copies", "memory", "atomics", "arithmetic", "tensor-cores", "graph", "peers"]


@pytest.fixture
def doctor(build):
    def run(*arguments, **variables):
        env = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(build / "cpu_gpu"), **variables}
        command = [build / "bin/cudatrace", "doctor", *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture
def examine(doctor):
    def run(*arguments, **variables):
        result = doctor("--json", *arguments, **variables)
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["status"] in ("passed", "warning") else 1)
        return report

    return run


def by_name(rows):
    return {row["name"]: row for row in rows}


def having(status, report):
    return [row["name"] for row in report["gpus"][0]["checks"] if row["status"] == status]


def test_a_healthy_gpu_passes_on_one_screen(doctor):
    result = doctor()
    assert result.returncode == 0, result.stdout
    assert "The machine passed 8 checks" in result.stdout
    assert "GPU 0: Processor, sm_90, 1 GiB" in result.stdout
    assert "cudatrace (1.5 GiB), pid 99999999\n" in result.stdout
    assert len(result.stdout.splitlines()) <= 32
    assert "\x1b" not in result.stdout
    assert result.stderr == ""


def test_each_of_several_gpus_is_checked_with_its_peers(examine, doctor):
    report = examine(CPU_GPU_COUNT="2")
    assert [gpu["ordinal"] for gpu in report["gpus"]] == [0, 1]
    assert having("passed", report) == CHECKS
    assert by_name(report["gpus"][1]["checks"])["peers"]["detail"].endswith("to GPU 0")
    assert doctor(CPU_GPU_COUNT="2").stdout.count(", ".join(CHECKS)) == 2


@pytest.mark.parametrize(
    ("fault", "failing", "says"),
    [
        ("load_machine_code:209", set(CHECKS) - {"ptx-jit", "copies"}, "(209)"),
        ("load_ptx:221", {"ptx-jit"}, "libnvidia-ptxjitcompiler"),
        ("write_pattern:corrupt", {"launch", "ptx-jit", "memory", "peers"}, "1 of 2,048 values wrong"),
        ("write_pattern:skip", {"launch", "ptx-jit", "memory", "peers"}, "2,048 of 2,048 values wrong"),
        ("cuMemcpyDtoD:corrupt", {"copies"}, "within the GPU"),
        ("cuMemcpyDtoHAsync:skip", {"copies"}, "pinned"),
        ("cuMemcpyHtoDAsync:corrupt", {"copies"}, "pinned"),
        ("cuMemsetD32:skip", {"copies"}, "memset"),
        ("compare_pattern:skip", {"memory"}, "number of words read is 0"),
        ("combine_atomically:corrupt", {"atomics"}, "atomic sum"),
        ("exchange_in_block:corrupt", {"atomics"}, "shared memory"),
        ("compute_single:corrupt", {"arithmetic"}, "single precision"),
        ("compute_double:corrupt", {"arithmetic"}, "double precision"),
        ("compute_double:700", {"arithmetic"}, "launching compute_double"),
        ("compute_single:crash", {"arithmetic"}, "died of signal 6"),
        ("multiply_matrices:corrupt", {"tensor-cores"}, "matrix product"),
        ("advance:corrupt", {"graph"}, "graph's output"),
        ("cuGraphLaunch:skip", {"graph"}, "graph's output"),
        ("cuMemcpyPeer:skip", {"peers"}, "NCCL_P2P_DISABLE"),
    ],
)
def test_a_fault_fails_just_the_checks_that_meet_it(examine, fault, failing, says):
    report = examine("--device", "0", CPU_GPU_COUNT="2", CPU_GPU_FAULT=fault)
    assert set(having("failed", report)) == failing
    first = by_name(report["gpus"][0]["checks"])[having("failed", report)[0]]
    assert says in first["detail"] + first["fix"]
    assert report["verdict"].startswith("It is the machine")


def test_a_hang_ends_the_checks_of_that_gpu(examine):
    report = examine("--timeout", "3", CPU_GPU_FAULT="write_pattern:hang")
    assert "did not finish in 3 s" in report["gpus"][0]["checks"][0]["detail"]
    assert having("failed", report) == CHECKS[:1]
    assert having("blocked", report) == CHECKS[1:]


def test_a_full_gpu_is_not_called_faulty(examine):
    report = examine(CPU_GPU_FAULT="cuDevicePrimaryCtxRetain:2")
    assert report["status"] == "blocked"
    assert report["verdict"].startswith("No verdict")


@pytest.mark.parametrize(
    ("machine", "skipped"),
    [
        ({"CPU_GPU_SM": "61"}, ["launch", "tensor-cores", "peers"]),
        ({"CPU_GPU_SM": "200"}, ["launch", "peers"]),
        ({"CPU_GPU_CUDA": "12040"}, ["launch", "peers"]),
    ],
)
def test_other_gpus_and_old_drivers_are_checked_through_ptx(examine, machine, skipped):
    report = examine(CPU_GPU_FAULT="load_machine_code:200", **machine)
    assert having("skipped", report) == skipped
    assert len(having("passed", report)) == len(CHECKS) - len(skipped)


def test_a_jit_variable_is_a_warning_and_not_the_gpus_fault(examine):
    report = examine(CUDA_FORCE_PTX_JIT="1")
    assert report["status"] == "warning"
    assert "launch" in having("passed", report)


def test_memory_errors(examine):
    ecc = by_name(examine(CPU_GPU_UNCORRECTED="2")["gpus"][0]["facts"])["ecc"]
    assert (ecc["status"], ecc["values"]) == ("warning", {"corrected": 3, "uncorrected": 2})
    assert examine(CPU_GPU_UNREPAIRED="1")["status"] == "failed"


@pytest.mark.parametrize(("fault", "says"), [("18", "another release"), ("crash", "died of signal")])
def test_the_checks_run_without_nvml(examine, fault, says):
    report = examine(CPU_GPU_FAULT=f"nvmlInit:{fault}")
    assert says in by_name(report["gpus"][0]["facts"])["nvml"]["detail"]
    assert len(having("passed", report)) == 8


@pytest.mark.parametrize(
    ("fault", "says"), [("802", "NVSwitch"), ("hang", "did not finish"), ("crash", "died of signal")]
)
def test_cuda_does_not_start(examine, fault, says):
    report = examine("--timeout", "3", "--self-test", CPU_GPU_FAULT=f"cuInit:{fault}")
    assert says in by_name(report["machine"])["start"]["detail"]
    assert (report["status"], report["gpus"], report["self_test"]) == ("failed", [], [])


def test_the_self_test_fails_where_its_faults_cannot_be_committed(examine):
    report = examine("--self-test")
    assert {row["status"] for row in report["self_test"]} == {"failed"}
    assert "loading do_no_harm failed" in report["self_test"][0]["detail"]
    assert "cudatrace failed its self-test" in report["verdict"]


def test_the_self_test_commits_no_more_faults_after_a_hang(examine):
    report = examine("--timeout", "10", "--self-test", CPU_GPU_FAULT="loading do_no_harm:hang")
    first, *others = report["self_test"]
    assert "did not finish" in first["detail"] and "dmesg" in first["fix"]
    assert {row["status"] for row in others} == {"blocked"}
    assert report["status"] == "failed"


def test_variables_stay_text(doctor):
    arguments = {"CPU_GPU_FAULT": "cuInit:100", "CUDA_VISIBLE_DEVICES": "\x1b[2J\udcff"}
    assert "\x1b" not in doctor("--json", **arguments).stdout
    assert "\x1b" not in doctor(**{**arguments, "CUDA_VISIBLE_DEVICES": "\x1b[2J"}).stdout


@pytest.mark.parametrize(
    "arguments", [["--device", "1"], ["--device", "-1"], ["--timeout", "0"], ["--device", "x"]]
)
def test_bad_input(doctor, arguments):
    result = doctor(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert arguments[0] in result.stderr
