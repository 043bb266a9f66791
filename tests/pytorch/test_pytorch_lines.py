"""With real PyTorch: the forward line, the model's line, and the call into compiled code."""

import re
from pathlib import Path

from e2e_harness import marked_lines, says

PROGRAMS = Path(__file__).with_name("programs")
BACKWARD = PROGRAMS / "backward.py"

NODES = {
    101: "GatherBackward0",
    102: "GatherBackward0",
    103: "SinBackward0",
    104: "SinBackward0",
    105: "LookupBackward",
    106: "CosBackward0",
    107: "CosBackward0",
    108: "CheckpointFunctionBackward",
    109: "TanhBackward0",
}

ZOO = """
import ctypes, torch
driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)

def choose(number):
    if type(number) is torch.Tensor:
        driver.cuDeviceGet(ctypes.byref(ctypes.c_int()), int(number))
    return number + 1

class Layer(torch.nn.Module):
    def forward(self, number):
        return choose(number)

class Model(torch.nn.Sequential):
    def __init__(self):
        super().__init__(Layer())
"""


def marked(stack, key="own"):
    return {(Path(frame["file"]).name, frame["line"]) for frame in stack if frame.get(key)}


def forward_of(finding):
    return [
        (other["text"].split()[-1], marked(other["stack"]))
        for other in finding["related"]
        if other["role"] == "forward at"
    ]


def test_a_failure_in_backward_has_its_node_and_the_line_that_made_it(run_torch, runner):
    result = run_torch(BACKWARD.name, runner.file("libplugin.so"))
    *refusals, fault = result.alarms
    by_number = {int(re.search(r"\b1\d\d\b", each["summary"])[0]): each for each in refusals}
    for number, node in NODES.items():
        assert forward_of(by_number[number]) == [(node, marked_lines(BACKWARD, rf"(\d+ )?{number}( \d+)?"))]

    assert forward_of(by_number[110]) == forward_of(by_number[111]) == []
    says(by_number[111], "ExpBackward0; cudatrace does not know")

    ((name, line),) = marked_lines(BACKWARD, "FORWARD")
    assert f"in LookupBackward, the backward of {name}:{line} " in fault["summary"]
    assert forward_of(fault) == [("LookupBackward", {(name, line)})]


def test_a_models_line_and_the_call_into_compiled_code(run_torch, tmp_path):
    packages = tmp_path / "site-packages"
    (packages / "zoo").mkdir(parents=True)
    (packages / "zoo/__init__.py").write_text(ZOO)
    result = run_torch("library_model.py", PYTHONPATH=packages)
    in_model, compiled = result.alarms
    call = marked_lines(PROGRAMS / "library_model.py", "CALL")
    assert marked(in_model["stack"]) == marked(compiled["stack"]) == call
    assert marked(in_model["stack"], "model") == {("__init__.py", 8)}
    assert "__init__.py:8" in in_model["fix"]
    assert re.search(r"zoo/__init__.py:8 in choose +driver.cuDeviceGet", result.stderr)
    assert not re.search("_call_impl|eval_frame", "".join(re.findall(r"(?m)^  .*", result.stderr)))
