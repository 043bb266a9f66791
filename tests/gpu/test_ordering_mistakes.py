"""On a GPU, a mistake in the order of two calls is told with both."""

from pathlib import Path

import pytest
from gpu_needs import PYTHON, needs_gpu, require_packages
from gpu_runs import has_marked_line, run
from gpu_turn import gpu_turn
from nvcc import compile_program

pytestmark = needs_gpu

FAULTY = Path(__file__).with_name("faulty")


@pytest.fixture
def first_alarm(build, tmp_path):
    def trace(*command):
        with gpu_turn():
            result = run(command, tmp_path / "run", build / "lib/libcudatrace.so")
        print(result.stderr[:6000])
        return result.alarms[0]

    return trace


def relates(finding, source, mark):
    return any(has_marked_line(each["stack"], source, mark) for each in finding["related"])


@pytest.mark.parametrize(
    "mistake, mark, finding_id, words",
    [
        ("escaped_launch", "ESCAPED", "capture-escaped", "default stream"),
        ("garbage_collector", "COLLECTED", "capture-broken", "~CUDAGraph"),
        ("other_thread", "PINNED", "capture-broken", "another thread"),
    ],
)
def test_capture(first_alarm, mistake, mark, finding_id, words):
    require_packages("torch")
    source = FAULTY / "capture_mistakes.py"
    finding = first_alarm(PYTHON, source, mistake)
    assert finding["id"] == finding_id and words in finding["summary"]
    assert has_marked_line(finding["stack"], source, mark) and relates(finding, source, f"{mark} BEGIN")


@pytest.mark.parametrize("way, mark", [("unmap", "UNMAPPED"), ("recycle", "RECYCLED")])
def test_memory_is_taken_from_under_a_kernel(first_alarm, tmp_path, way, mark):
    source = FAULTY / "pending_work.cu"
    finding = first_alarm(compile_program(source, tmp_path / "program", "-g", "-arch=native", "-lcuda"), way)
    assert has_marked_line(finding["stack"], source, f"{mark} USE") and relates(finding, source, mark)


def test_missing_record_stream(first_alarm):
    require_packages("torch")
    source = FAULTY / "missing_record_stream.py"
    finding = first_alarm(PYTHON, source)
    assert has_marked_line(finding["stack"], source) and "record_stream" in finding["fix"]
    assert relates(finding, source, "FREED") and relates(finding, source, "REUSED")
