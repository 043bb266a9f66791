"""Native frames of compiled programs, and the symbolizer's protocol."""

import shutil
from pathlib import Path

import pytest

NVCC = Path(__file__).resolve().parents[2] / ".deps/cuda/bin/nvcc"
PROBE = """\
#include <cstdio>
extern "C" unsigned probe_capture();
extern "C" const char* probe_describe(unsigned);
"""
PROGRAM = (
    PROBE
    + """\
[[gnu::always_inline]] inline void helper() { puts(probe_describe(probe_capture())); fflush(stdout); }
int main() {
  auto step = []() __attribute__((noinline)) { helper(); };
  step();
  return 0;
}
"""
)


def own_frames(output):
    return [line.split("\t")[1:] for line in output.splitlines() if line.startswith("user\t")]


def places(output):
    return [(Path(file).name, int(line)) for _, file, line, *_ in own_frames(output)]


@pytest.fixture
def compile_program(run, probe, tmp_path):
    def compile_with(*flags, compiler="g++"):
        (tmp_path / "my app.cpp").write_text(PROGRAM)
        run(compiler, *flags, "my app.cpp", probe, "-Wl,--build-id", "-o", "app")

    return compile_with


EXPECTED = [("my app.cpp", 4), ("my app.cpp", 6), ("my app.cpp", 7)]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flags", ["-g", "-g -O2", "-gdwarf-4 -O2 -no-pie", "-g -gz"])
def test_lines_with_inlined_calls(run, compile_program, tmp_path, compiler, flags):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    compile_program(*flags.split(), compiler=compiler)
    output = run("./app")
    assert places(output) == EXPECTED
    assert own_frames(output)[0][:2] == ["helper()", str(tmp_path / "my app.cpp")]


def test_debug_link(run, compile_program):
    compile_program("-g")
    run("objcopy", "--only-keep-debug", "app", "app.dbg")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.dbg", "app")
    output = run("./app")
    assert places(output) == EXPECTED
    assert own_frames(output)[-1][0] == "main"


def test_names_without_the_symbolizer(run, probe, tmp_path):
    (tmp_path / "app.cpp").write_text(PROGRAM)
    run("g++", "-g", "app.cpp", shutil.copy(probe, tmp_path), f"-Wl,-rpath,{tmp_path}", "-o", "app")
    assert own_frames(run("./app"))[-1][:3] == ["main", "", "0"]


@pytest.mark.parametrize("layout", ["app.debug", "app", ".build-id/{0}/{1}.debug"])
def test_stripped_frames_are_resolved_later(run, compile_program, build, tmp_path, layout):
    compile_program("-g")
    run("objcopy", "--only-keep-debug", "app", "kept")
    run("strip", "app")
    function, _, _, _, offset, build_id = own_frames(run("./app"))[-1]
    assert function == ""
    debug_file = tmp_path / "debug" / layout.format(build_id[:2], build_id[2:])
    debug_file.parent.mkdir(parents=True)
    (tmp_path / "kept").rename(debug_file)

    requests = f"{offset}\t{build_id}\tsymbol\t/gone/app\nnonsense\n{offset}\t0123abcd\tsymbol\t/gone/app\n"
    answers = run(build / "libexec/cudatrace/symbolize", "debug", input=requests)
    assert answers == f"main\t7\t{tmp_path}/my app.cpp\n\n\n\n"


PLUGIN_HOST = (
    PROBE
    + """\
#include <dlfcn.h>
extern "C" void probe_note_unload();
int main() {
  unsigned stacks[2];
  const char* plugins[] = {"./one.so", "./two.so"};
  for (int i = 0; i < 2; ++i) {
    void* plugin = dlopen(plugins[i], RTLD_NOW);
    stacks[i] = ((unsigned (*)())dlsym(plugin, "work"))();
    dlclose(plugin);
    probe_note_unload();
  }
  for (unsigned stack : stacks) puts(probe_describe(stack));
}
"""
)


def test_a_library_that_takes_anothers_place(run, probe, tmp_path):
    """The probe has no hook on dlclose. That the preload's tells of an unload is tested in tests/e2e."""
    for name in ["one", "two"]:
        (tmp_path / f"{name}.cpp").write_text(
            PROBE + 'extern "C" unsigned work() { return probe_capture(); }'
        )
        run("g++", "-g", "-shared", "-fPIC", f"{name}.cpp", "-o", f"{name}.so")
    run("g++", "-xc++", "-", "-xnone", probe, "-ldl", "-o", "host", input=PLUGIN_HOST)
    assert [place for place in places(run("./host")) if place[1]] == [("one.cpp", 4), ("two.cpp", 4)]


def test_the_probe_leaves_exceptions_to_the_host(run, probe):
    assert "_Unwind_" not in run("nm", "-D", "--defined-only", probe)


LAUNCHER = (
    PROBE
    + """\
template <typename T> __global__ void fill(T* out) { *out = 1; }
__global__ void scatter(int* out) { *out = 2; }
extern "C" int __wrap___cudaLaunchKernel() { return puts(probe_describe(probe_capture())) < 0; }
extern "C" int __wrap___cudaPushCallConfiguration() { return 0; }
extern "C" int __wrap___cudaPopCallConfiguration() { return 0; }
int main() {
  fill<float><<<1, 1>>>(nullptr);
  scatter<<<1, 1>>>(nullptr);
}
"""
)


@pytest.mark.parametrize("flags", ["-g", "-g -O2"])
def test_nvccs_launch_code_is_not_the_users(run, probe, tmp_path, flags):
    (tmp_path / "app.cu").write_text(LAUNCHER)
    wrapped = ",".join(
        f"--wrap=__cuda{name}" for name in ["LaunchKernel", "PushCallConfiguration", "PopCallConfiguration"]
    )
    run(NVCC, *flags.split(), "app.cu", "-Xlinker", f"{wrapped},{probe}", "-o", "app")
    assert [line for _, line in places(run("./app")) if line != 6] == [10, 11]
