"""The explainers, on the evidence that programs/ left on a real GPU. record.py records it anew."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent

# What each summary must say. The values are those that programs/ plants.
SUMMARIES = {
    "index": "element 411 of argument 2 is 12,884,901,888, which leads past the end of argument 1",
    "negative_row": "element 9 of argument 2 is -400,000,000, which leads before the start of argument 1",
    "offset": "argument 2 is 1,099,511,627,776, which leads past the end of argument 1",
    "wild_offset": "argument 2 is 36,028,797,018,963,968",
    "too_many_threads": "4,194,304 threads run past the end of the 1,000 elements of argument 1",
    "wrap": "a 32-bit offset wrapped around",
    "freed": "argument 1 points into memory that was freed at faults.cu:",
    "null": "argument 1 is null",
    "heap": "the device heap ran out",
    "host": "argument 1 points to ordinary host memory",
    "shallow_copy": "the pointer stored at byte 8 behind argument 1 points to ordinary host memory",
    "captured_this": "captured a pointer to host memory, as `this` is",
    "vtable": "leads to the host's vtable",
    "misaligned_argument": "argument 1 is aligned to only 4 bytes, and its type needs 16",
    "misaligned_offset": "byte 6 of argument 1 is aligned to only 2 bytes",
    "no_shared": "no dynamic shared memory",
    "little_shared": "its launch gave it 8,192 bytes",
    "static_shared": "byte 400,000 of shared memory, but it has only 1,024 bytes",
    "recursion": "its recursion overflowed the thread's stack",
    "asserted_index": "element 77 of argument 2 is 512, and the limit is 300",
    "busy_misaligned": "read_packed accessed a misaligned address",
    "busy_offset": "most likely, store_at wrote to an illegal address",
    "trap": "give_up trapped or failed (error 719)",
    "unexplained": "past the end of the allocation behind argument 1 (error 700)",
    "embedding": "index 1,003 is out of range for a table of 1,000 rows",
    "few_tokens": "index 12 is out of range for a table of 10 rows",
    "embedding_bag": "index 50 is out of range for a table of 50 rows",
    "gather": "index 9 is out of range for a dimension of size 9",
    "scatter": "index -2 is out of range for a dimension of size 9",
    "sliced_gather": "index 11 is out of range for a dimension of size 9",
    "one_hot": "index 10 is out of range for a dimension of size 10",
    "indexing": "index 31 is out of range for a dimension of size 30",
    "assignment": "index -31 is out of range for a dimension of size 30",
    "index_add": "index 41 is out of range for a dimension of size 40",
    "label": "label 9 is out of range for 5 classes",
    "pixel_label": "label 255 is out of range for 21 classes",
    "probability": "a probability of -3.5",
    "masked_scatter": "selects 17 elements, but its source has only 15",
    "multinomial": "a probability of NaN",
    "replacement": "a probability of NaN",
    "bernoulli": "a probability of 2.5, from the tensor made at torch_faults.py:",
    "gradient": "size 9, in GatherBackward0, the backward of torch_faults.py:",
    "compiled": "element 23 of argument 1 is 777, and the limit is 500",
}
each_recording = pytest.mark.parametrize("name", SUMMARIES)


def evidence_of(name):
    return json.loads(gzip.decompress((HERE / f"evidence/{name}.json.gz").read_bytes()))


@pytest.fixture
def explain(build):
    def run(evidence):
        program = build / "tests/recorded/explain_evidence"
        return json.loads(subprocess.check_output([program], input=json.dumps(evidence), text=True))

    return run


def test_every_recording_is_judged():
    assert {path.name.split(".")[0] for path in HERE.glob("evidence/*")} == set(SUMMARIES)


@each_recording
def test_the_cause_is_told_with_its_values(explain, name):
    finding = explain(evidence_of(name))
    assert SUMMARIES[name] in finding["summary"]
    assert finding["certainty"] == ("suspects" if name == "busy_offset" else "exact")
    assert ("cudatrace replay" in finding["fix"]) == (name in ("trap", "unexplained", "busy_offset"))
    assert len(json.dumps(finding)) < 8000, "only the offending values may reach a log"


@each_recording
def test_without_the_buffers_no_element_is_named(explain, name):
    evidence = evidence_of(name)
    evidence["fault"]["buffers"] = []
    assert "element " not in explain(evidence)["summary"]


@each_recording
def test_without_readings_the_culprit_is_still_a_suspect(explain, name):
    evidence = evidence_of(name)
    whole = explain(evidence)
    culprit = whole.get("launch") or whole["suspects"][0]["launch"]
    evidence["fault"].update(readings={"lacking": "the driver refused"}, buffers=[])
    finding = explain(evidence)
    assert culprit in [each["launch"] for each in finding.get("suspects", [finding])]
    assert {"label": "no evidence", "text": "the driver refused"} in finding["details"]


@pytest.mark.parametrize(
    "name",
    ["embedding", "few_tokens", "gather", "one_hot", "indexing", "label", "probability", "masked_scatter"],
)
def test_a_value_is_found_though_the_assertion_was_never_printed(explain, name):
    evidence = evidence_of(name)
    evidence["fault"]["readings"] = {}
    assert SUMMARIES[name] in explain(evidence)["summary"]


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("misaligned_offset", ["load_int", "read_packed"]),
        ("recursion", ["descend"]),
        ("compiled", ["triton_poi_fused_index_mul_0"]),
    ],
)
def test_the_device_stack_has_its_inlined_frames(explain, name, frames):
    stack = explain(evidence_of(name))["device_stack"]
    assert [frame["function"].split("(")[0] for frame in stack] == frames
    assert all(frame["line"] > 0 for frame in stack)


def test_the_address_is_placed_against_the_buffer_of_the_cause(explain):
    rows = {row["label"]: row["text"] for row in explain(evidence_of("negative_row"))["details"]}
    assert rows["address"].endswith("before the allocation behind argument 1")
