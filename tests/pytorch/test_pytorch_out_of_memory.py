"""Each way to run out of memory in PyTorch gets its own cause and fix."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from e2e_harness import lines_in, marked_lines, says, sim_only

SOURCE = Path(__file__).parent / "programs/short_of_memory.py"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
# What does not depend on the hooks needs only one PyTorch.
newest_only = pytest.mark.parametrize("pytorch", ["newest"], indirect=True)


def place(mark):
    ((name, line),) = marked_lines(SOURCE, mark)
    return rf"{name}:{line}\b"


def holders(finding):
    return [each for each in finding["related"] if each["role"] == "held at"]


def is_at(record, mark):
    return bool(lines_in(record["stack"]) & marked_lines(SOURCE, mark))


@pytest.fixture
def run(run_torch):
    return lambda scenario, **settings: run_torch(
        SOURCE.name, scenario, CUDASIM_MEMORY_MIB=16 << 10, **settings
    )


@pytest.fixture
def shortage(run):
    def find(scenario, **settings):
        result = run(scenario, **settings)
        assert result.status != 0
        assert result.stderr.count("error out-of-memory") == 1
        return result.only("out-of-memory")

    return find


@pytest.mark.parametrize("settings", [{}, EXPANDABLE], ids=["plain", "expandable"])
def test_a_pile_is_counted_and_nothing_else_is_listed(shortage, settings):
    finding = shortage("pile_up", **settings)
    says(finding, f"60 tensors made at {place('PILE')} have probably piled up", "in its cache")
    (holder,) = holders(finding)
    assert is_at(holder, "PILE") and is_at(finding, "SPARE")
    assert not any(is_at(each, "GONE") for each in finding["related"])
    assert "smaller batch" not in finding["fix"]


def test_kept_graphs_point_at_the_call_of_the_model(shortage):
    finding = shortage("kept_graphs")
    says(finding, f"repeated calls at {place('KEPT')}", "no_grad", r"\.item\(\)")
    assert is_at(holders(finding)[0], "LAYER")


@newest_only
def test_a_pile_is_seen_through_pytorchs_wrappers(shortage):
    says(shortage("wrapped_pile"), f"tensors made at {place('WRAPPED')} have probably piled up")


@newest_only
def test_a_loop_that_only_calls_the_model_is_suspected_first(shortage):
    assert shortage("kept_results")["fix"].startswith("If the model is called in a loop")


@newest_only
def test_the_layers_of_one_pass_are_no_pile(shortage):
    finding = shortage("deep_model")
    assert "piled" not in finding["summary"] and "smaller batch" in finding["fix"]


@newest_only
def test_weights_are_no_pile(shortage):
    finding = shortage("large_weights")
    assert "piled" not in finding["summary"] and "batch" not in finding["fix"]
    assert is_at(holders(finding)[0], "WEIGHTS")


@pytest.mark.parametrize("settings", [{}, EXPANDABLE], ids=["plain", "expandable"])
def test_one_large_request(shortage, settings):
    finding = shortage("large_request", **settings)
    says(finding, "one tensor would take 80% of the GPU", f"shapes .* at {place('LARGE')}")
    assert is_at(holders(finding)[0], "HELD")


def test_fragmentation_names_the_tensor_in_the_way_and_its_fix_works(shortage, run):
    finding = shortage("fragmented")
    says(finding, "fragmented", "expandable_segments:True")
    assert is_at(finding["related"][0], "PINS")
    fixed = run("fragmented", **EXPANDABLE)
    assert (fixed.status, fixed.alarms) == (0, [])


def test_pytorchs_own_limit(shortage):
    finding = shortage("limited")
    says(finding, "its own memory limit", "set_per_process_memory_fraction")
    assert is_at(finding, "LIMITED") and not finding.get("call")


@newest_only
def test_a_pile_that_reaches_the_limit_is_still_a_pile(shortage):
    finding = shortage("limited_pile")
    says(finding, "its own memory limit", "piled up")
    assert "fraction" not in finding["fix"]


@newest_only
def test_the_cache_is_of_no_use_to_another_library(shortage):
    finding = shortage("cache_starves_another")
    says(finding, "PyTorch keeps .* cached", r"empty_cache\(\)")
    assert holders(finding) == []


@sim_only
@newest_only
def test_another_process(shortage):
    finding = shortage("beside_another_process", OTHER_PROCESS_MIB=12 << 10)
    says(finding, "other processes hold 12 GiB", "process 1 ", "CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    "file, settings, variable",
    [
        ("jax_plugins/xla_cuda_plugin.so", {}, "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
        ("tensorflow/libtensorflow_framework.so.2", {}, "TF_FORCE_GPU_ALLOW_GROWTH=true"),
        ("jax_plugins/xla_cuda_plugin.so", {"XLA_PYTHON_CLIENT_PREALLOCATE": "False"}, None),
    ],
    ids=["jax", "tensorflow", "jax that grows"],
)
@newest_only
def test_a_preallocation(shortage, build, tmp_path, file, settings, variable):
    library = tmp_path / "jax-env/site-packages" / file
    library.parent.mkdir(parents=True)
    source = "void start(unsigned long bytes) { void* block; cuMemAlloc_v2(&block, bytes); }"
    flags = ["-shared", "-fPIC", "-x", "c", "-", f"-L{build}/sim", "-l:libcuda.so.1"]
    declared = "int cuMemAlloc_v2(void**, unsigned long);"
    subprocess.run(["gcc", *flags, "-o", library], input=declared + source, text=True, check=True)

    finding = shortage("beside_a_preallocation", FRAMEWORK=library, **settings)
    assert is_at(holders(finding)[0], "STARTS")
    assert re.findall(r"\w+=\w+", finding["fix"]) == ([variable] if variable else [])


def test_an_allocator_that_calls_no_hook_still_gets_a_finding(shortage):
    finding = shortage("large_request", PYTORCH_NO_CUDA_MEMORY_CACHING=1)
    assert is_at(finding, "LARGE") and is_at(holders(finding)[0], "HELD")
    assert "cache" not in json.dumps(finding.get("details", []))


@pytest.mark.parametrize(
    "settings", [{}, {"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64"}], ids=["plain", "unsplit"]
)
def test_a_retry_after_emptying_the_cache_is_never_an_error(run, settings):
    result = run("retried", **settings)
    assert result.status == 0
    result.assert_healthy()


def test_a_caught_error_does_not_stand(run):
    result = run("caught")
    assert result.stdout.count("no room") == 3
    assert (result.status, result.alarms) == (0, [])


@newest_only
def test_what_follows_a_caught_error_is_not_called_its_retry(run):
    result = run("caught_and_went_on")
    (handled,) = result.records("handled")
    assert "exception" in handled["how"] and "retry" not in result.stderr
    assert result.alarms == []
