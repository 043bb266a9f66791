"""Device code that this GPU or driver cannot run, and a driver or library that is not fit to use."""

import re
import shutil
import struct

import pytest
from e2e_harness import ON_GPU, PROGRAMS, TOOLKIT, lines_in, marked_lines, says, sim_only, unsanitized


@pytest.fixture
def plugin(run):
    return lambda scenario, name, **settings: run(scenario, name, program="loader", **settings)


@pytest.mark.parametrize("name, target", [("libplugin_sm75.so", "sm_75"), ("libplugin_sm100a.so", "sm_100a")])
def test_mismatch_is_reported_before_the_launch(plugin, name, target):
    result = plugin("plugin_runs", name)
    finding = result.caused("arch-mismatch")
    assert "-> 209" in result.stdout
    assert result.stderr.index("arch-mismatch") < result.stderr.index("about to launch")
    assert "store<int, 7>" in finding["kernel"]
    assert finding["module"].endswith(name)
    assert lines_in(finding["stack"]) & marked_lines(PROGRAMS / "plugin.cu", "LAUNCH")
    says(finding, target, "sm_90", "-gencode|CMAKE_CUDA_ARCHITECTURES")


@pytest.mark.parametrize(
    "scenario", ["plugin_is_loaded_first_and_unused", "plugin_arrives_later_and_is_unused"]
)
def test_unused_library_without_code_is_a_warning(plugin, scenario):
    says(plugin(scenario, "libplugin_sm75.so").only("arch-mismatch", "warning"), "libplugin_sm75.so")


@pytest.mark.parametrize("name", ["libplugin.so", "libplugin_ptx.so"])
def test_images_for_other_gpus_and_jit_are_normal(plugin, name):
    plugin("plugin_runs", name).assert_healthy()


@sim_only
def test_mixed_gpus(plugin):
    result = plugin("plugin_runs_on_second_gpu", "libplugin_sm75.so", CUDASIM_GPUS="7.5,9.0")
    says(result.caused("arch-mismatch"), "GPU 1", "sm_90")


@sim_only
@pytest.mark.parametrize(
    "name, settings",
    [
        ("libplugin_sm75.so", {"CUDA_FORCE_PTX_JIT": 1, "CUDASIM_GPUS": "7.5"}),
        ("libplugin_ptx.so", {"CUDA_DISABLE_PTX_JIT": 1}),
    ],
)
def test_jit_variable_is_named(plugin, name, settings):
    says(plugin("plugin_runs", name, **settings).caused("arch-mismatch"), next(iter(settings)))


def test_fix_suits_a_python_package(run, plugin, tmp_path):
    packages = tmp_path / "site-packages"
    (packages / "fast_ops").mkdir(parents=True)
    library = shutil.copy(run.file("libplugin_sm75.so"), packages / "fast_ops/_C.so")
    (packages / "fast_ops-1.2.3.dist-info").mkdir()
    (packages / "fast_ops-1.2.3.dist-info/METADATA").write_text("Name: fast-ops\nVersion: 1.2.3\n")
    (packages / "fast_ops-1.2.3.dist-info/RECORD").write_text("fast_ops/_C.so,,\n")
    says(plugin("plugin_runs", library).caused("arch-mismatch"), "fast.ops", r"1\.2\.3")


def test_damaged_image_surfaces_at_an_allocation(run, plugin, tmp_path):
    data = bytearray(run.file("libplugin.so").read_bytes())
    for match in list(re.finditer(rb"\x7fELF", data))[1:]:
        struct.pack_into("<HHH", data, match.start() + 58, 0, 0, 0)  # the sizes of the section table
    (tmp_path / "libdamaged.so").write_bytes(data)
    result = plugin("plugin_runs", tmp_path / "libdamaged.so", CUDA_MODULE_LOADING="EAGER")
    assert "cudaMalloc -> 200" in result.stdout
    says(result.only("bad-image"), "libdamaged.so")


@pytest.mark.parametrize(
    "arguments, finding_id, patterns",
    [
        (["load_ptx", "19.9", "sm_75"], "ptx-too-new", [r"19\.9"]),
        (["load_ptx", "8.6", "sm_100a"], "arch-mismatch", ["100a", "sm_90"]),
        pytest.param(["load_garbage"], "bad-image", [], marks=sim_only),
    ],
)
def test_image_made_at_run_time(run, arguments, finding_id, patterns):
    says(run(*arguments, program="driver_api").caused(finding_id), *patterns)


@sim_only
def test_ptx_names_the_lowest_driver_that_would_do(run):
    result = run("load_ptx", "8.7", "sm_75", program="driver_api", CUDASIM_DRIVER_VERSION=12040)
    says(result.caused("ptx-too-new"), r"8\.7", r"12\.4", r"570|12\.8")


@sim_only
@pytest.mark.parametrize("program", ["shared_runtime", "static_sim_runtime"])
@pytest.mark.parametrize("code", [34, 100, 802, 803, 804, 999])
def test_driver_cannot_start(run, program, code):
    result = run("healthy_launches", program=program, CUDASIM_INIT_ERROR=code)
    says(result.only("driver-unavailable"), "libcuda.so.1")


@sim_only
def test_driver_is_older_than_the_runtime(run):
    says(run("healthy_launches", CUDASIM_DRIVER_VERSION=12040).only("driver-unavailable"), r"12\.4", r"13\.0")


@pytest.mark.parametrize("ending", ["exits", "aborts"])
def test_refused_load_without_a_fallback(run, ending):
    says(run("refused_load_has_no_fallback", ending, program="driver_api").caused("arch-mismatch"), "100a")


def test_refused_load_is_taken_back_by_a_later_one(run):
    result = run("refused_load_has_no_fallback", "goes on", program="driver_api")
    assert result.alarms == []
    assert "another image" in result.stderr


def test_no_gpu_is_visible(run):
    result = run("healthy_launches", CUDA_VISIBLE_DEVICES="")
    says(result.only("driver-unavailable", "warning"), "CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize("program", ["shared_runtime", "static_runtime"])
def test_real_runtime_on_the_link_stub(run, tmp_path, program):
    stub = TOOLKIT / "lib64/stubs/libcuda.so"
    if not stub.exists():
        pytest.skip("this toolkit has no link stub")
    (tmp_path / "stubs").mkdir()
    shutil.copy(stub, tmp_path / "stubs/libcuda.so.1")
    result = run("healthy_launches", program=program, LD_LIBRARY_PATH=f"{tmp_path}/stubs:{TOOLKIT}/lib64")
    says(result.only("driver-unavailable"), "stub", "LD_LIBRARY_PATH")


@pytest.mark.parametrize("program", ["shared_runtime", pytest.param("static_runtime", marks=unsanitized)])
def test_real_runtime_without_a_driver(run, program):
    result = run("bad_ordinal", program=program, LD_LIBRARY_PATH=TOOLKIT / "lib64")
    if ON_GPU or "-> 35" not in result.stdout:
        pytest.skip("this machine has a driver")
    says(result.only("driver-unavailable"), "libcuda")


def test_missing_library_is_a_note(plugin):
    result = plugin("libraries_are_loaded_beside_cuda", "libcudnn.so.77")
    result.assert_healthy()
    (finding,) = [each for each in result.records("finding") if each["id"] == "library-missing"]
    says(finding, "libcudnn.so.77")


def test_library_that_cannot_be_loaded(plugin, tmp_path):
    (tmp_path / "libcudnn.so.9").write_text("libcudnn.so.9.1.0")
    result = plugin("libraries_are_loaded_beside_cuda", tmp_path / "libcudnn.so.9")
    says(result.only("library-missing", "warning"), "libcudnn.so.9")


def test_cublas_and_cublaslt_of_different_releases(run, tmp_path):
    names = []
    for name, release in [("libcublasLt.so", "12.1.0.26"), ("libcublas.so", "12.8.4.1")]:
        (tmp_path / release).mkdir()
        shutil.copy(run.file("private/libneighbour.so"), tmp_path / release / f"{name}.{release}")
        names.append(tmp_path / release / f"{name}.12")
        names[-1].symlink_to(f"{name}.{release}")
    result = run("libraries_are_loaded_beside_cuda", *names, program="loader")
    says(result.only("library-conflict", "warning"), r"12\.1\.0", r"12\.8\.4")
