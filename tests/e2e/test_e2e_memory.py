"""Arguments against the allocation ledger, and allocations that fail."""

import json

import pytest
from e2e_harness import RUNTIMES, says, sim_only


@pytest.mark.parametrize(
    "scenario, program",
    [
        *[("use_after_free", program) for program in RUNTIMES],
        ("freed_pointer_in_struct", "shared_runtime"),
        ("use_after_pooled_free", "shared_runtime"),
        ("use_after_unmap", "driver_api"),
    ],
)
def test_freed_argument_shows_the_free(run, scenario, program):
    result = run(scenario, program=program)
    finding = result.exact_fault()
    assert result.relates(finding, "RELATED")
    says(finding, "freed|unmapped")


def test_address_that_is_allocated_again_is_not_called_freed(run):
    finding = run("address_is_allocated_again").exact_fault()
    assert "freed" not in json.dumps([finding["summary"], finding["details"]])


@pytest.mark.parametrize(
    "scenario, patterns",
    [
        ("null_pointer", ["null"]),
        ("host_pointer", ["host memory"]),
        ("misaligned_pointer", ["716", "aligned", r"\b1 byte"]),
        (
            "overrun_of_huge_buffer",
            ["argument 2 is -4398046511104", "before the start of argument 1", "9 GiB"],
        ),
    ],
)
def test_argument_is_placed(run, scenario, patterns):
    says(run(scenario).exact_fault(), *patterns)


@pytest.mark.parametrize("kind", ["device", "pinned", "managed", "pooled"])
def test_offset_into_each_kind_of_allocation(run, kind):
    says(run("overrun_from_inside_allocation", kind).exact_fault(), "400 bytes into", kind, "3 MiB")


def test_packed_arguments(run):
    says(run("fault_with_packed_arguments", program="driver_api").exact_fault(), "400 bytes into")


@sim_only
def test_another_gpus_memory(run):
    says(run("other_gpus_pointer", CUDASIM_GPUS="9.0,9.0").exact_fault(), "GPU 0", "GPU 1")


@pytest.mark.parametrize("program", RUNTIMES)
def test_double_free(run, program):
    result = run("double_free", program=program)
    assert result.relates(result.caused("bad-pointer"), "RELATED")


def test_free_after_reset(run):
    result = run("free_after_reset")
    finding = result.caused("bad-pointer")
    assert result.relates(finding, "RELATED")
    assert "reset" in finding["fix"]


def test_free_of_inner_pointer(run):
    says(run("free_of_inner_pointer").caused("bad-pointer"), "400 bytes")


def test_copy_past_the_end(run):
    finding = run("copy_past_the_end").caused("bad-pointer")
    says(finding, r"5000|4\.9 KiB", r"2\.93 KiB")
    assert finding["call"]["arguments"]["kind"] == "cudaMemcpyHostToDevice"


@sim_only  # it would starve the tests that share the GPU
@pytest.mark.parametrize("program", RUNTIMES)
def test_out_of_memory_names_the_holders(run, program):
    result = run("pool_leaves_no_room", program=program, CUDASIM_MEMORY_MIB=16 << 10)
    finding = result.caused("out-of-memory")
    says(finding, r"\b2 GiB", "768 MiB", "16 GiB", "256 MiB in 4")
    assert result.holds(finding["related"][0]["stack"], "RELATED")
    assert result.relates(finding, "SMALL")


@pytest.mark.parametrize("scenario", ["request_exceeds_the_gpu", "pooled_request_exceeds_the_gpu"])
def test_request_exceeds_the_gpu(run, scenario):
    says(run(scenario).caused("out-of-memory"), "3 TiB")


@sim_only
@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario", ["cache_is_freed_and_request_retried", "request_is_halved_until_it_fits"]
)
def test_successful_retry_is_no_error(run, scenario, program):
    result = run(scenario, program=program)
    assert "cudaGetLastError() -> 2" in result.stdout
    assert result.alarms == []
    assert [each["severity"] for each in result.records("finding") if each["id"] == "out-of-memory"][
        -1
    ] == "note"
