"""On a GPU, the guard finds what PyTorch's and CuPy's pools hide."""

from pathlib import Path

import pytest
from gpu_needs import PYTHON, needs_gpu, require_packages
from gpu_runs import has_marked_line, run
from gpu_turn import gpu_turn

pytestmark = needs_gpu

SOURCE = Path(__file__).with_name("faulty") / "silent_overruns.py"


@pytest.mark.parametrize(
    ("scenario", "finding_id", "words"),
    [
        ("cupy_slack", "overrun", "96 bytes past the end of the 4,000-byte array"),
        ("cupy_page", "gpu-fault", "past the end of the 4,096-byte array"),
        ("torch_page", "gpu-fault", "past the end of the 4,096-byte tensor"),
        ("torch_stale", "gpu-fault", "4,000-byte tensor"),
    ],
)
def test_mistake(scenario, finding_id, words, build, tmp_path):
    require_packages(scenario.split("_")[0])
    library = build / "lib/libcudatrace.so"
    with gpu_turn():
        result = run([PYTHON, SOURCE, scenario], tmp_path / "run", library, {"CUDATRACE_GUARD": 1})
    print(result.stderr[:6000])
    (finding,) = result.standing_alarms
    assert finding["id"] == finding_id and words in finding["summary"]
    assert has_marked_line(finding["stack"], SOURCE, f"{scenario} CAUSE")
    (made,) = (each for each in finding["related"] if each["role"] == "allocated")
    assert has_marked_line(made["stack"], SOURCE, f"{scenario} MADE")
