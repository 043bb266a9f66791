"""A static cudart's calls are seen as a shared one's are. Without a driver, every real one fails them all."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from e2e_harness import HERE, ON_GPU, TOOLKIT, says, sim_only, unsanitized
from nvcc import compile_program

pytestmark = unsanitized

FOLLOWED = "static_runtime" if ON_GPU else "followed_sim_runtime"
ARCHIVES = {
    "toolkit": [TOOLKIT / "lib64/libcudart_static.a"],
    "newest": sorted(HERE.parents[1].glob(".deps/headers-*/nvidia/*/lib/libcudart_static.a")),
    "cuda 12": sorted(
        Path(sys.prefix).glob("lib/*/site-packages/nvidia/cuda_runtime/lib/libcudart_static.a")
    ),
}
# The constant that lookalike returns holds the opcode of a call, and the distance to cudaFree.
LOOKALIKE = r"""
#include <stdio.h>
int cudaFree(void*);
long lookalike(void);
__asm__("lookalike: .cfi_startproc; .byte 0x48, 0xb8, 0xe8; .long cudaFree - . - 4;"
        ".byte 0, 0, 0; ret; .cfi_endproc");
double names_a_call(double value) { puts("cudaFree"); return value * 2; }
int main(void) { printf("%lx %f\n", lookalike(), names_a_call(2)); return cudaFree(0); }
"""
# Neither the driver nor its log hears of these.
OWN_ERRORS = """\
#include <cstdio>
__constant__ float gain;
int main(int count, char**) {
  float values[64] = {};
  if (count == 1) std::printf("%d\\n", cudaMemcpyToSymbol("gain", values, 4));
  char* rows = nullptr;
  cudaMalloc(&rows, 4096);
  if (count == 2) std::printf("%d\\n", cudaMemcpy2D(rows, 4, values, 16, 16, 2, cudaMemcpyHostToDevice));
}
"""


def link(run, source, archive, *flags):
    (run.folder / "program.c").write_text(source)
    command = ["cc", "program.c", archive, "-o", "program", "-s", "-ldl", "-lpthread", "-lrt", *flags]
    subprocess.run(command, cwd=run.folder, check=True)
    return run.folder / "program"


def traced_calls(run, command, **settings):
    result = run.command(command, LD_LIBRARY_PATH="", CUDATRACE_TRACE=1, **settings)
    return [each["name"] for each in result.records("call")]


@sim_only
@pytest.mark.parametrize("release", ARCHIVES)
def test_each_function_is_told_by_its_name_in_a_stripped_program(run, release):
    archive = ARCHIVES[release][-1]
    hooked = subprocess.check_output(["nm", "-D", run.library], text=True)
    names = re.findall(r" T (cuda[A-Z]\w+)", subprocess.check_output(["nm", archive], text=True))
    names = [name for name in names if f" {name}@" in hooked and name != "cudaGetExportTable"]
    assert len(names) > 300
    source = "".join(f"int {name}();\n" for name in names) + "char room[4096];\nint main(void) {\n"
    source += "".join(f"{name}({', '.join(['room'] * 24)});\n" for name in names) + "}\n"
    calls = traced_calls(run, [link(run, source, archive)])
    assert calls == [re.sub(r"(_v\d)?(_pt..)?$", "", name) for name in names]


@sim_only
@pytest.mark.parametrize(
    "flags", [[], ["-no-pie", "-fno-pie"], ["-O2"], ["-Wl,--gc-sections,-z,noseparate-code"]]
)
def test_only_real_calls_are_changed(run, flags):
    program = link(run, LOOKALIKE, ARCHIVES["toolkit"][0], *flags)
    assert traced_calls(run, [program]) == ["cudaFree"]
    assert traced_calls(run, [program], CUDATRACE_STATIC_RUNTIME=0) == []


@sim_only
def test_a_plugin_is_followed_from_its_second_call_each_time_that_it_is_loaded(run):
    source = (
        "int cudaFree(void*), cudaSetDevice(int); int work(void) { cudaFree(0); return cudaSetDevice(0); }"
    )
    plugin = link(run, source, ARCHIVES["toolkit"][0], "-shared", "-fPIC", "-O2")
    script = f"""
import _ctypes, ctypes
for _ in range(2):
    plugin = ctypes.CDLL("{plugin}")
    print(plugin.work())
    _ctypes.dlclose(plugin._handle)
"""
    assert traced_calls(run, [sys.executable, "-c", script]).count("cudaSetDevice") == 2


@sim_only
def test_a_system_that_forbids_it_is_told_of(run):
    source = """
#include <sys/prctl.h>
#include <unistd.h>
int cudaFree(void*);
int main(int count, char** words) {
  if (count > 1) return cudaFree(0);
  return prctl(65 /* PR_SET_MDWE */, 1L, 0L, 0L, 0L) != 0 ? 77 : execl(words[0], words[0], "again", NULL);
}
"""
    result = run.command(
        [link(run, source, ARCHIVES["toolkit"][0])], LD_LIBRARY_PATH="", CUDATRACE_STATIC_RUNTIME=1
    )
    if result.status == 77:
        pytest.skip("needs Linux 6.3")
    assert result.status == 35
    assert "does not let its calls be redirected" in result.stderr


def test_an_error_that_the_driver_never_hears_of(run):
    finding = run("bad_copy_direction", program=FOLLOWED).caused("api-error")
    assert (finding["call"]["name"], finding["call"]["error"]) == (
        "cudaMemcpy",
        "cudaErrorInvalidMemcpyDirection",
    )
    assert "9" in finding["call"]["arguments"]["kind"]


@pytest.mark.parametrize(
    ("scenario", "finding_id", "call"),
    [
        ("bad_ordinal", "bad-device", "cudaSetDevice"),
        ("null_result_pointer", "api-error", "cudaMalloc"),
        ("error_on_named_thread", "bad-pointer|api-error", "cudaHostUnregister"),
    ],
)
def test_an_error_that_the_driver_tells_too_is_one_finding(run, scenario, finding_id, call):
    result = run(scenario, program=FOLLOWED)
    [finding] = result.alarms
    assert re.fullmatch(finding_id, finding["id"]) and finding["call"]["name"] == call
    assert result.holds(finding["stack"], "CAUSE")


def test_a_stripped_program_keeps_its_own_frame(run):
    subprocess.run(["strip", "-o", run.folder / "stripped", run.file(FOLLOWED)], check=True)
    finding = run.command([run.folder / "stripped", "error_on_named_thread"]).alarms[0]
    assert finding["call"]["name"] == "cudaHostUnregister"
    assert finding["stack"][0]["own"]


@sim_only
def test_a_call_and_the_driver_s_inside_it_have_the_same_own_frame(run):
    finding = run("loop_over_buffers_has_one_variable", program=FOLLOWED).caused("out-of-memory")
    [holder] = finding["related"]
    own = [next(frame for frame in each["stack"] if frame.get("own")) for each in (finding, holder)]
    assert own[0] == own[1]


def test_a_fault_is_still_exact(run):
    run("late_fault", program=FOLLOWED).exact_fault()


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
@pytest.mark.parametrize("strip", [[], ["-Xlinker", "-s"]])
def test_its_own_errors(run, strip):
    source = run.folder / "own.cu"
    source.write_text(OWN_ERRORS)
    program = compile_program(source, source.with_suffix(""), "-g", *strip)
    for arguments, name, line in [([], "cudaMemcpyToSymbol", 5), (["pitch"], "cudaMemcpy2D", 8)]:
        [finding] = run.command([program, *arguments]).alarms
        says(finding, name)
        assert finding["call"]["arguments"]
        assert strip or line in [frame.get("line") for frame in finding["stack"]]
