"""Failures of NVIDIA's libraries, on stand-ins and on the real ones that work without a GPU."""

import shutil
import sys

import pytest
from e2e_harness import PROGRAMS, TOOLKIT, lines_in, marked_lines, says, sim_only, unsanitized

pytestmark = sim_only


@pytest.fixture
def linked(run):
    return lambda *words, program="libraries", **settings: run(*words, program=program, **settings)


@pytest.fixture
def host(run):
    # A sanitizer's dlopen does not see the program's run path.
    folders = ":".join(map(str, [run.build / "sim", run.file(""), run.file("stand_ins")]))
    return lambda *words, **settings: run(*words, program="library_host", LD_LIBRARY_PATH=folders, **settings)


@pytest.fixture
def real(run):
    def run_scenario(scenario, library, status=0):
        if not (TOOLKIT / "lib64" / library).exists():
            pytest.skip(f"the toolkit lacks {library}")
        # They need the real driver's private tables, or no driver at all.
        command = [sys.executable, PROGRAMS / "real_libraries.py", TOOLKIT / "lib64", scenario]
        result = run.command(command, LD_LIBRARY_PATH="")
        assert result.status == status
        return result

    return run_scenario


def arguments(finding):
    return finding["call"]["arguments"]


@pytest.mark.parametrize("program", ["libraries", "libraries_bound"])
def test_leading_dimension(linked, program):
    finding = linked("leading_dimension", program=program).caused("library-error")
    says(finding, "cublasSgemm failed with CUBLAS_STATUS_INVALID_VALUE: lda is 8, .* k=32.*CUBLAS_OP_T")
    assert (finding["call"]["name"], finding["call"]["code"]) == ("cublasSgemm", 7)
    assert {"transa": "CUBLAS_OP_T", "n": "16", "ldc": "8"}.items() <= arguments(finding).items()


def test_import_stays_wrapped_once_the_loader_has_bound_it(linked):
    says(linked("later_call_fails").caused("library-error"), "lda is 7")


def test_loader_that_never_binds(linked):
    assert linked("later_call_fails", LD_BIND_NOT=1).stdout.count("-> 7") == 2


def test_static_copy_is_left_alone(linked):
    linked("leading_dimension", program="libraries_static").assert_healthy()


def test_failure_that_a_retry_mends_does_not_stand(linked):
    assert linked("corrected_and_retried").alarms == []


@pytest.mark.parametrize("scenario", ["searches", "unsupported_type_falls_back"])
def test_answers_are_silent(linked, scenario):
    linked(scenario).assert_healthy()


def test_unsupported_product_that_nothing_replaces(linked):
    finding = linked("unsupported_type_is_ignored").caused("library-error")
    assert arguments(finding)["Atype"] == "CUDA_R_16BF"


def test_probe_is_shown_if_the_program_gives_up(linked):
    says(linked("gives_up_after_a_probe").caused("library-error"), "no engine fits", "why shown")


def test_last_error_of_cudnn_is_quoted_and_handed_on(linked):
    result = linked("last_error_of_cudnn")
    says(result.caused("library-error"), r"dimA is \{1,0,8,8\}", r'cuDNN says "dimA\[i\] <= 0"')
    assert "cuDNN: dimA[i] <= 0\ncuDNN: \n" in result.stdout


@pytest.mark.parametrize("program", ["libraries", "libraries_bound"])
def test_floats_and_structs_pass_intact(linked, program):
    result = linked("values_pass", program=program)
    for line in ("id 7 to 9, rank 3", "last 42, tolerance 1.5-2.5i", "mean 0.25, deviation 4.5"):
        assert result.stdout.count(line) == 2
    finding = result.caused("library-error")
    says(finding, "n is 7", "even")
    assert (arguments(finding)["mean"], arguments(finding)["stddev"]) == ("0.25", "4.5")


def test_a_function_has_one_address_and_it_leads_to_its_library(linked):
    result = linked("addresses_of_functions")
    assert "-> 0" not in result.stdout and "/libcublas.so.13 cublasGetProperty" in result.stdout
    result.caused("library-error")


@pytest.mark.parametrize(
    ("library", "failed"),
    [
        ("cublas", "cublasCreate failed with CUBLAS_STATUS_NOT_INITIALIZED"),
        ("cudnn", "cudnnCreate failed with CUDNN_STATUS_INTERNAL_ERROR"),
        ("nccl", "ncclCommInitRank failed with ncclUnhandledCudaError"),
    ],
)
def test_memory_that_ran_out_inside_is_the_cause(linked, library, failed):
    result = linked("memory_runs_out_inside", library)
    finding = result.caused("out-of-memory")
    says(finding, f"{failed} because cuMemAlloc could not get 64 MiB", f"Leave room for lib{library}")
    assert result.relates(finding, "RELATED") and result.stderr.count("cudatrace[") == 1


def test_driver_that_cannot_start_is_the_one_cause(linked):
    linked("creates_a_handle", CUDASIM_INIT_ERROR=803).caused("driver-unavailable")


def test_earlier_fault_is_the_one_cause(linked):
    says(linked("fault_surfaces_in_a_library").exact_fault(), "C is null")


def test_lost_peer_and_its_masking(linked, run):
    finding = linked("peer_is_lost").caused("library-error")
    says(finding, "ncclRemoteError", "closed by remote peer secret-node", "rank that failed")
    _, report, _ = run.cudatrace("report", run.folder / "logs-1")
    assert "closed by remote peer" in report and "secret-node" not in report


@pytest.mark.parametrize("evidence", [1, 0])
def test_pointer_mode(linked, evidence):
    result = linked("pointer_mode", CUDATRACE_EVIDENCE=evidence)
    finding = result.exact_fault()
    says(finding, "cublasSgemm.* alpha and beta are in host memory", "pointer mode", r"cublasSgemm\(.*lda=8")
    assert result.relates(finding, "RELATED") and ("probably" in finding["summary"]) == (not evidence)


def test_pointer_mode_belongs_to_the_handle(linked):
    result = linked("pointer_modes_are_set_on_another_thread")
    assert result.relates(result.exact_fault(), "RELATED")


@unsanitized
def test_scalar_on_the_gpu_crashes_the_host(linked):
    result = linked("scalar_on_the_gpu")
    finding = result.caused("host-crash")
    says(finding, "cublasSgemm crashed .* alpha is in GPU memory, but the pointer mode is set to the host")
    assert result.relates(finding, "RELATED")


@unsanitized
def test_held_status_is_shown_when_the_program_aborts(linked):
    linked("aborts_on_a_status").caused("library-error")


def test_scalar_that_shares_the_page_is_not_blamed(linked):
    finding = linked("host_matrix_beside_alpha").exact_fault()
    assert "B points to ordinary host memory" in finding["summary"]


@pytest.mark.parametrize(
    ("scenario", "pattern"),
    [
        ("freed_matrix", "A is the start of .* freed at"),
        ("short_matrix", "C spans 32 MiB .*n=1048576.* 2 MiB"),
    ],
)
def test_fault_is_told_by_the_calls_arguments(linked, scenario, pattern):
    result = linked(scenario)
    finding = result.exact_fault()
    says(finding, pattern)
    assert result.relates(finding, "RELATED")


def test_captured_kernel_keeps_its_call(linked):
    says(linked("library_call_in_a_graph").exact_fault(), "cublasSgemm.*C is null")


def test_trace_has_library_calls(linked):
    calls = linked("leading_dimension", CUDATRACE_TRACE=1).records("call")
    (call,) = (each for each in calls if each["name"] == "cublasSgemm")
    assert (call["error"], call["arguments"]["lda"]) == ("CUBLAS_STATUS_INVALID_VALUE", "8")


def test_options_are_read_at_the_first_call_and_not_when_imports_are_wrapped(linked):
    assert "cublasCreate" in [each["name"] for each in linked("sets_its_own_options").records("call")]


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_two_majors_side_by_side(host, binding):
    result = host("two_majors", binding)
    assert result.stdout.count("-> 12") == result.stdout.count("-> 13") == 2
    assert arguments(result.caused("library-error"))["type"] == "77"


def test_plugin_without_a_procedure_linkage_table(host):
    host("plugin_is_refused", "libuses_no_plt.so").caused("library-error")


def test_arguments_of_an_unknown_major_are_not_decoded(host):
    finding = host("plugin_is_refused", "libuses_cublas99.so").caused("library-error")
    assert finding["call"]["name"] == "cublasGetProperty" and not finding["call"].get("arguments")


@pytest.mark.parametrize("way", ["dlsym", "dlvsym"])
def test_function_that_is_looked_up(host, way):
    host("library_is_looked_up", way).caused("library-error")


def test_lazy_import_gets_the_copy_that_the_loader_chooses(host):
    assert host("global_copy_arrives_before_the_first_call").stdout.count("-> 22700") == 2


@unsanitized
def test_deep_binding(host):
    assert host("deep_binding").stdout.count("-> 22800") == 2


def test_libraries_are_unloaded_and_loaded_again(host):
    host("majors_take_turns").caused("library-error")


def test_absent_library_stays_absent(host):
    result = host("libraries_are_absent")
    assert "ncclGetVersion != nullptr -> 0" in result.stdout and "RTLD_NOW) != nullptr -> 0" in result.stdout
    assert result.logs == []


def test_parts_of_two_releases_are_the_cause(host, run):
    files = []
    for name, release in (("libcublasLt.so.13", "1.0.3"), ("libcublas.so.13", "2.1.1")):
        (run.folder / release).mkdir()
        files.append(shutil.copy(run.file("stand_ins") / name, run.folder / release / f"{name}.{release}"))
    finding = host("parts_of_two_releases", *files).caused("library-error")
    says(finding, r"probably because libcublas 13\.2\.1\.1 .* libcublasLt 13\.1\.0\.3", "one place")


@unsanitized
class TestRealLibraries:
    def test_compiler_error(self, real, run):
        finding = real("bad_source", "libnvrtc.so.13").only("library-error")
        says(finding, r"NVRTC_ERROR_COMPILATION: .scale\.cu\(3\): error: identifier 'factor' is undefined")
        assert lines_in(finding["stack"]) & marked_lines(PROGRAMS / "real_libraries.py", "COMPILED")
        assert "hunter2" not in str(finding["details"])

    def test_compiler_option(self, real):
        finding = real("bad_option", "libnvrtc.so.13").only("library-error")
        says(finding, "NVRTC_ERROR_INVALID_OPTION", "gpu-architecture")
        assert "sm_990" in arguments(finding)["options"]

    def test_compiler_probe(self, real):
        result = real("probed_option", "libnvrtc.so.13")
        assert result.alarms == [] and result.records("handled")

    def test_compiler_error_stands_after_a_bad_exit(self, real):
        result = real("other_source_compiles", "libnvrtc.so.13", status=1)
        says(result.only("library-error"), "'factor' is undefined")
        assert "'factor' is undefined" in result.stderr

    def test_each_source_has_its_own_error(self, real):
        stderr = real("several_bad_sources", "libnvrtc.so.13").stderr
        assert all(f"'{name}' is undefined" in stderr for name in ("first", "second", "third"))

    def test_linker_error(self, real):
        says(real("bad_link", "libnvJitLink.so.13").only("library-error"), "nvJitLinkComplete.*'missing'")

    def test_descriptors_of_cudnn(self, real):
        result = real("bad_tensors", "libcudnn.so.9")
        finding = result.only("library-error")
        assert result.stdout.splitlines()[1][:40] in finding["summary"]
        assert arguments(finding)["inputTensorDesc"] == "{CUDNN_DATA_FLOAT 1x3x8x8}"
        assert arguments(finding)["filterDesc"] == "{CUDNN_DATA_FLOAT 16x4x3x3}"

    def test_dense_matrix_of_cusparse(self, real):
        says(real("bad_dense_matrix", "libcusparse.so.12").only("library-error"), "ld .* is 4.* 16 columns")
