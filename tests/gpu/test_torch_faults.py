"""On a GPU, failures inside PyTorch are pinned on the user's own line."""

from pathlib import Path

import pytest
from gpu_needs import PYTHON, needs_gpu, require_packages
from gpu_runs import has_marked_line, run
from gpu_turn import gpu_turn

pytestmark = needs_gpu

FAULTY = Path(__file__).with_name("faulty")


@pytest.fixture
def trace(build, tmp_path):
    def trace_program(source):
        require_packages("torch")
        with gpu_turn():
            result = run([PYTHON, source], tmp_path / "run", build / "lib/libcudatrace.so")
        print(result.stderr[:6000])
        return result

    return trace_program


def exact_fault(result, source):
    """The run's one alarm, which must pin an indexing kernel on the marked line."""
    (finding,) = result.standing_alarms
    assert (finding["id"], finding["certainty"]) == ("gpu-fault", "exact")
    assert "index" in finding["kernel"].lower()
    assert has_marked_line(finding["stack"], source)
    return finding


def stack_of(finding, role):
    (related,) = (each for each in finding["related"] if each["role"] == role)
    return related["stack"]


def test_fault_in_a_compiled_graph(trace):
    source = FAULTY / "compiled_lookup.py"
    result = trace(source)
    assert result.stdout.startswith("healthy replays done") and result.status != 0
    finding = exact_fault(result, source)
    assert finding["kernel"].startswith("triton_")
    assert finding["configuration"]["replay"] > 1
    assert has_marked_line([frame for frame in finding["stack"] if frame.get("own")], source)
    assert "index" in finding["operation"].split(", ")
    assert has_marked_line(stack_of(finding, "model line"), source, "LOOKUP")
    assert Path(next(row["text"] for row in finding["details"] if row["label"] == "generated")).is_absolute()


def test_fault_in_backward_with_explicit_gradients(trace):
    source = FAULTY / "explicit_gradients.py"
    result = trace(source)
    assert "device-side assert" in result.stderr
    finding = exact_fault(result, source)
    assert "in IndexSelectBackward0" in finding["summary"]
    assert has_marked_line(stack_of(finding, "forward at"), source, "FORWARD")


def test_out_of_memory(trace):
    source = FAULTY / "too_large.py"
    result = trace(source)
    assert "OutOfMemoryError" in result.stderr
    (finding,) = result.standing_alarms
    assert (finding["id"], finding["severity"]) == ("out-of-memory", "error")
    assert has_marked_line(finding["stack"], source)
    assert any(has_marked_line(related["stack"], source, "HOLDER") for related in finding["related"])


def test_retry_after_emptying_the_cache_is_no_error(trace):
    result = trace(FAULTY / "retried_allocation.py")
    assert (result.status, result.stdout) == (0, "retries 1\n")
    assert not result.standing_alarms


def test_a_graph_whose_input_was_rebound(trace):
    source = FAULTY / "rebound_input.py"
    finding = exact_fault(trace(source), source)
    assert "copy_()" in finding["fix"]
    assert any(has_marked_line(related["stack"], source, "FREED") for related in finding["related"])
