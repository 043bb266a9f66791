"""NVIDIA's own runtimes, under the preload, with no driver, an old one, or the toolkit's link stub."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
TOOLKIT = (HERE.parent.parent / ".deps/cuda/lib64").resolve()
WHEELS = Path(sysconfig.get_path("purelib")) / "nvidia/cuda_runtime/lib"
# PyPI has no static runtime for CUDA 11.
RUNTIMES = {
    "11-shared": WHEELS / "libcudart.so.11.0",
    "12-shared": WHEELS / "libcudart.so.12",
    "12-static": WHEELS / "libcudart_static.a",
    "13-shared": TOOLKIT / "libcudart.so.13",
    "13-static": TOOLKIT / "libcudart_static.a",
}

needs_no_driver = pytest.mark.skipif(
    "libcuda.so.1 " in subprocess.getoutput("/sbin/ldconfig -p"), reason="a driver is installed"
)


@pytest.fixture(scope="module", params=RUNTIMES)
def program(request, tmp_path_factory):
    runtime = RUNTIMES[request.param]
    program = tmp_path_factory.mktemp("runtime") / request.param
    flags = [f"-Wl,-rpath,{runtime.parent}", "-ldl", "-lpthread", "-lrt"]
    subprocess.run(
        ["g++", "-g", "-x", "c", HERE / "count_devices.c", "-x", "none", runtime, "-o", program, *flags],
        check=True,
    )
    return program


@pytest.fixture
def stub_folder(tmp_path):
    """The stub under the driver's name, in a folder whose name does not give it away."""
    stub = TOOLKIT / "stubs/libcuda.so"
    if not stub.exists():
        pytest.skip("this toolkit has no link stub")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libcuda.so.1").write_bytes(stub.read_bytes())
    return tmp_path / "lib"


def run(command, **variables):
    env = {"PATH": os.environ["PATH"], **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


@pytest.fixture
def diagnose(build, tmp_path):
    """Returns the one alarm that the preload raises. The program must see what it would without it."""

    def traced(program, code, **variables):
        log = tmp_path / "log.jsonl"
        plain = run([program], **variables)
        result = run([program], LD_PRELOAD=build / "lib/libcudatrace.so", CUDATRACE_JSON=log, **variables)
        assert (result.returncode, result.stdout) == (plain.returncode, plain.stdout) == (0, f"{code}\n")
        records = [json.loads(line) for line in log.read_text().splitlines()]
        replaced = {number for record in records for number in record.get("supersedes", [])}
        alarms = [
            r for r in records if r.get("severity") in ("error", "warning") and r["number"] not in replaced
        ]
        assert [alarm["id"] for alarm in alarms] == ["driver-unavailable"], result.stderr
        assert "driver-unavailable" in result.stderr
        return alarms[0]

    return traced


def has_cause_line(finding):
    lines = (HERE / "count_devices.c").read_text().splitlines()
    return any(
        str(frame.get("file")).endswith("count_devices.c") and lines[frame["line"] - 1].endswith("CAUSE")
        for frame in finding["stack"]
    )


@needs_no_driver
def test_no_driver(program, diagnose):
    finding = diagnose(program, 35)
    assert "libcuda.so.1" in finding["summary"]
    assert "supports only" not in finding["summary"]
    assert has_cause_line(finding)


def test_link_stub(program, diagnose, stub_folder):
    finding = diagnose(program, 34, LD_LIBRARY_PATH=stub_folder)
    assert f"{stub_folder}/libcuda.so.1 is the toolkit's link stub" in finding["summary"]
    assert f"remove {stub_folder} from LD_LIBRARY_PATH" in finding["fix"]
    assert has_cause_line(finding)


@pytest.mark.parametrize("program", ["13-shared", "13-static"], indirect=True)
def test_driver_of_an_earlier_major_version(program, diagnose, tmp_path):
    driver = tmp_path / "libcuda.so.575.57.08"
    subprocess.run(
        [
            "gcc",
            "-shared",
            "-fPIC",
            "-Wl,-Bsymbolic,-soname,libcuda.so.1",
            HERE / "old_driver.c",
            "-o",
            driver,
        ],
        check=True,
    )
    (tmp_path / "libcuda.so.1").symlink_to(driver)
    summary = diagnose(program, 35, LD_LIBRARY_PATH=tmp_path)["summary"]
    assert "the CUDA 13." in summary
    assert "needs driver 580 or newer, but driver 575.57.08 supports only CUDA 12.9" in summary


@needs_no_driver
def test_doctor_without_a_driver(build):
    result = run([build / "bin/cudatrace", "doctor"])
    assert result.returncode == 1
    assert "CUDA cannot start" in result.stdout
    assert "libcuda.so.1" in result.stdout


def test_doctor_with_the_link_stub(build, stub_folder):
    result = run([build / "bin/cudatrace", "doctor"], LD_LIBRARY_PATH=stub_folder)
    assert result.returncode == 1
    assert "link stub, not a driver" in result.stdout
