"""Every way of reaching CUDA is seen, and every other lookup is left alone."""

import re
import shutil
import subprocess

import pytest
from e2e_harness import says, sim_only, unsanitized


@pytest.mark.parametrize(
    "route",
    [
        "linked",
        "dlsym",
        "dlsym-per-thread",
        "dlsym-default",
        pytest.param("dlsym-next", marks=unsanitized),
        "proc-address",
        "proc-address-per-thread",
        "old-proc-address",
    ],
)
def test_route_to_the_driver(run, route):
    finding = run("fault_through_route", route, program="driver_api").exact_fault()
    assert (finding["kernel"], finding["launch"]) == ("store", 2)
    assert ("thread" in finding["configuration"]["stream"]) == route.endswith("per-thread")


def test_entry_point_from_the_runtime(run):
    run("driver_entry_point_from_runtime", program="loader").caused("out-of-memory")


def test_context_made_by_the_program(run):
    run("fault_in_created_context", program="driver_api").exact_fault()


# A sanitizer runs a plugin's exit handlers after the plugin has been unloaded.
@pytest.mark.parametrize(
    "arguments",
    [["plugin_faults", "libplugin.so"], pytest.param(["plugin_is_closed_before_fault"], marks=unsanitized)],
)
def test_library_opened_with_rtld_local(run, arguments):
    finding = run(*arguments, program="loader").exact_fault()
    assert "store<int, 7>" in finding["kernel"]
    assert finding["module"].endswith("libplugin.so")


@unsanitized
def test_library_can_be_closed_and_opened_again(run):
    result = run("plugin_is_reloaded", program="loader")
    result.assert_healthy()
    assert result.logs[0][-1]["launches"] == 3


@sim_only
def test_a_library_keeps_its_runtime_when_another_becomes_global(run, tmp_path):
    copy = shutil.copy(run.build / "sim/libcudart.so.13", tmp_path)
    result = run("global_runtime_comes_later", copy, program="loader")
    assert re.findall(r"-> (\d+)", result.stdout) == ["0", "0", "101", "0", "101"]


@sim_only
@pytest.mark.parametrize("trace", [0, 1])
def test_each_call_reaches_its_callers_runtime(run, trace):
    result = run("two_runtimes", program="loader", CUDATRACE_TRACE=trace)
    assert re.findall(r"-> (\d+)", result.stdout) == ["13000", "12080"] * 2 + [
        "0",
        "0",
        "1",
        "101",
        "0",
        "101",
    ]
    result.caused("bad-device")


@sim_only
@pytest.mark.parametrize("route", ["dlsym", "proc-address"])
def test_unknown_entry_point_passes_through(run, route):
    result = run("unknown_entry_point", route, program="driver_api")
    assert "sum -> 1021" in result.stdout
    assert result.honest_fault()["certainty"] == "suspects"  # that call may have queued work


@pytest.mark.parametrize("position", ["before", "after"])
def test_second_preload(run, position):
    preload = {position: [run.file("libsecond_preload.so")]}
    result = run("double_free", **preload)
    assert result.stdout.count("saw cudaFree") == 2
    says(result.caused("bad-pointer"), "freed")
    assert "saw usleep" in run("fault_never_collected", **preload).stdout


@unsanitized
def test_callers_runpath_and_scope_are_kept(run):
    assert re.findall(r"-> (\d)", run("library_loads_its_neighbours", program="loader").stdout) == ["1"] * 3


def test_probes_find_no_cuda_where_there_is_none(run):
    result = run("probes_for_cuda", program="loader")
    assert all(line.endswith("-> 0") != line.startswith("dlerror") for line in result.stdout.splitlines())
    assert (result.logs, result.stderr) == ([], "")


def test_probes_find_no_cuda_that_is_private_to_a_library(run):
    assert run("probe_beside_private_cuda", program="loader").stdout.endswith("!= nullptr -> 0\n")


def test_process_without_cuda_is_untouched(run, tmp_path):
    result = run(
        "no_cuda_at_all", program="loader", CUDATRACE_LOG="text.log", CUDATRACE_ATTRIBUTION="nonsense"
    )
    assert (result.logs, result.stderr) == ([], "")
    assert not (tmp_path / "text.log").exists()


@unsanitized
def test_exceptions_stay_with_libgcc(run):
    assert run("owner_of_exceptions", program="loader").stdout == "libgcc_s.so.1\n"


@unsanitized
def test_library_exports_only_its_entry_points(run):
    table = subprocess.check_output(["nm", "-D", "--defined-only", run.library], text=True)
    names = {line.split()[-1].split("@")[0] for line in table.splitlines() if " A " not in line}
    assert {"cuLaunchKernel", "cuLaunchKernel_ptsz", "cuMemAlloc_v2", "cudaMalloc", "dlsym"} <= names
    names -= {"dup2", "dup3", "freopen", "freopen64", "__asan_default_options"}
    names -= {"sigaction", "signal", "bsd_signal", "sysv_signal", "__sysv_signal", "sigset"}
    hooked = r"cu[A-Z]|cuda[A-Z]|__cuda|dl[a-z]+$|_ZN(2at|3c10|5torch)"
    assert [name for name in names if not re.match(hooked, name)] == []


@unsanitized
def test_library_needs_only_glibc(run):
    needed = re.findall(
        r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", run.library], text=True)
    )
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", name)] == []
