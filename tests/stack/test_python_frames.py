"""Python frames, in each CPython on this machine: pyenv's, the system's and any in CUDATRACE_TEST_PYTHONS."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCENARIOS = Path(__file__).with_name("python_scenarios.py")
CANDIDATES = [
    sys.executable,
    *Path("/usr/bin").glob("python3.[0-9][0-9]"),
    *Path("/usr/bin").glob("python3.[0-9][0-9][dt]"),
    *Path.home().glob(".pyenv/versions/3.*/bin/python"),
    *os.environ.get("CUDATRACE_TEST_PYTHONS", "").split(),
]
PYTHONS = sorted({str(Path(python).resolve()) for python in CANDIDATES})


def ask(python, expression):
    command = [python, "-c", f"import sys, sysconfig; print({expression})"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


IS_SUPPORTED = "8 <= sys.version_info[1] <= 15 and 'd' not in sys.abiflags"
SUPPORTED = [p for p in PYTHONS if ask(p, IS_SUPPORTED) == "True"]
OTHERS = [p for p in PYTHONS if p not in SUPPORTED and ask(p, "sys.version_info[1] >= 7") == "True"]


@pytest.mark.parametrize("python", SUPPORTED)
@pytest.mark.parametrize(
    "scenario",
    [
        "kinds_of_frame",
        "line_tables",
        "names_outside_ascii",
        "reused_code_objects",
        "merged_order",
        "same_code_in_many_threads",
        "finalisation",
        "backward_line",
        "backward_among_busy_threads",
    ],
)
def test_scenario(run, python, scenario):
    run(python, SCENARIOS, scenario)


@pytest.mark.parametrize("python", OTHERS)
def test_other_builds_give_native_frames(run, python):
    run(python, SCENARIOS, "native_frames_only")


EMBEDDER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int, char** argv) {
  auto capture = (unsigned (*)())dlsym(dlopen(argv[1], RTLD_NOW), "probe_capture");
  capture();
  void* python = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
  ((void (*)())dlsym(python, "Py_Initialize"))();
  // Extension modules do not load without global symbols, so the script is given a function.
  static struct { const char* name; void* (*call)(void*, void*); int flags; const char* doc; } method;
  static auto number = (void* (*)(long))dlsym(python, "PyLong_FromLong");
  static auto take = capture;
  method = {"capture", [](void*, void*) { return number(take()); }, 4, nullptr};
  void* function = ((void* (*)(void*, void*, void*))dlsym(python, "PyCFunction_NewEx"))(&method, 0, 0);
  ((int (*)(const char*, void*))dlsym(python, "PySys_SetObject"))("capture", function);
  ((int (*)(const char*, void*))dlsym(python, "PyRun_SimpleStringFlags"))(
      "import sys\\ndef embedded():\\n  sys.stack = sys.capture()\\nembedded()", nullptr);
  void* stack = ((void* (*)(const char*))dlsym(python, "PySys_GetObject"))("stack");
  long id = ((long (*)(void*))dlsym(python, "PyLong_AsLong"))(stack);
  ((void (*)())dlsym(python, "Py_Finalize"))();
  dlclose(python);
  capture();
  puts(((const char* (*)(unsigned))dlsym(dlopen(argv[1], RTLD_NOW), "probe_describe"))(id));
}
"""


def test_interpreter_loaded_late_and_locally_then_unloaded(run, probe):
    where = "sysconfig.get_config_var('LIBDIR') + '/' + sysconfig.get_config_var('INSTSONAME')"
    libraries = [path for path in (ask(python, where) for python in SUPPORTED) if ".so" in path]
    libraries = [path for path in libraries if Path(path).exists()]
    if not libraries:
        pytest.skip("no shared libpython")
    run("g++", "-xc++", "-", "-o", "embedder", "-ldl", input=EMBEDDER)
    for library in libraries:
        lines = run("./embedder", probe, library).splitlines()
        own = [line.split("\t")[1:4] for line in lines if line.startswith("user")]
        assert own[-3:] == [["embedded", "<string>", "3"], ["<module>", "<string>", "4"], ["main", "", "0"]]
