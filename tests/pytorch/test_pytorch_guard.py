"""The guard sees single tensors, and PyTorch goes on as it would."""

import re
import subprocess
from pathlib import Path

import pytest
from e2e_harness import lines_in, marked_lines, says, sim_only

SOURCE = Path(__file__).parent / "programs/guarded.py"


def place(mark):
    ((name, line),) = marked_lines(SOURCE, mark)
    return rf"{name}:{line}\b"


@pytest.fixture
def guarded(run_torch, build):
    cubin = build / "tests/pytorch/kernels.cubin"
    return lambda scenario, **settings: run_torch(SOURCE.name, scenario, cubin, CUDATRACE_GUARD=1, **settings)


def homes(result):
    return dict(re.findall(r"^(\w+): (pooled|guarded)$", result.stderr, re.MULTILINE))


def test_a_write_into_the_slack_is_one_overrun(guarded):
    finding = guarded("into_the_slack").only("overrun")
    says(finding, f"past the end of the 4000-byte tensor made at {place('SLACK')}")
    assert lines_in(finding["stack"]) & marked_lines(SOURCE, "SPOILS")


def test_a_write_that_would_reach_the_next_tensor_faults(guarded):
    finding = guarded("into_the_neighbour").only("gpu-fault")
    says(finding, f"past the end of the 4096-byte tensor made at {place('FIRST')}")


def test_a_freed_tensor_faults_though_the_pool_would_have_kept_it(guarded):
    finding = guarded("after_the_free").only("gpu-fault")
    says(finding, f"4000-byte tensor made at {place('MADE')} and freed at {place('FREED')}")


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("statistics", {"first": "guarded", "after": "guarded"}),
        ("private_pool", {"inside": "pooled", "outside": "guarded"}),
        ("threads_and_children", {"thread": "guarded"}),
        ("sharing", {"before": "guarded", "after": "pooled"}),
    ],
)
def test_a_healthy_program_prints_the_same(guarded, scenario, expected):
    result = guarded(scenario)
    assert (result.status, result.alarms, homes(result)) == (0, [], expected), result.stderr


@sim_only
@pytest.mark.parametrize("attribution", ["auto", "off"])
def test_a_tensor_lasts_for_the_streams_that_use_it(guarded, attribution):
    result = guarded("side_streams", CUDATRACE_ATTRIBUTION=attribution, CUDASIM_GPUS="9.0,9.0")
    assert (result.status, result.alarms, result.stdout) == (0, [], "0\n" * 5), result.stderr


@sim_only
def test_a_stalled_stream_keeps_no_other_tensors(guarded):
    result = guarded("stalled_stream", CUDASIM_MEMORY_MIB=1024)
    assert (result.status, result.alarms, homes(result)) == (0, [], {"last": "guarded"}), result.stderr


@sim_only
def test_the_check_at_a_free_comes_after_a_side_stream(guarded):
    finding = guarded("overrun_on_side_stream").only("overrun")
    says(finding, f"made at {place('SIDE')}")


@sim_only
def test_a_shared_tensor_keeps_late_writes_and_its_old_address(guarded):
    result = guarded("sharing_while_in_use")
    assert (result.status, result.alarms, result.stdout) == (0, [], "1\n0\n4096\n"), result.stderr
    assert re.search(rf"moved the tensor made at {place('MOVED')}.*--guard-skip", result.stderr)


@sim_only
def test_the_old_address_ends_with_the_shared_tensor(guarded):
    says(guarded("after_sharing_and_the_free").only("gpu-fault"), f"freed at {place('ENDED')}")


def test_what_the_filters_leave_out_stays_in_the_pool(guarded):
    result = guarded("statistics", CUDATRACE_GUARD_SIZES="1M-")
    assert (result.status, homes(result)) == (0, {"first": "pooled", "after": "pooled"}), result.stderr


@sim_only
@pytest.mark.parametrize("mapped", [False, True])
def test_the_last_line_says_when_only_the_pool_was_seen(guarded, pytorch, tmp_path, mapped):
    (library,) = pytorch.parents[1].glob("lib/*/site-packages/torch/lib/libc10_cuda.so")
    subprocess.run(["strip", library, "-o", tmp_path / library.name], check=True)
    result = guarded(
        "one_tensor",
        LOADED_FIRST=f"{library.parent}/libc10.so {tmp_path / library.name}",
        PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{mapped}",
    )
    assert (result.status, homes(result)) == (0, {"only": "pooled"}), result.stderr
    assert "of a framework's pool only from outside" in result.stderr
