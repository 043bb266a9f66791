"""Python programs: exceptions that frameworks raise, the one that ends the run, and a fallback to the CPU."""

import os
import sys

import pytest
from e2e_harness import says, sim_only, unsanitized

pytestmark = [sim_only, unsanitized]

FRAMEWORK = """
import ctypes
cuda = ctypes.CDLL("libcudart.so.13")
def check(code):
    if code:
        cuda.cudaGetLastError()
        raise RuntimeError(f"error {code}")
def use(device):
    check(cuda.cudaSetDevice(device))
def allocate(size):
    check(cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)))
"""
CATCHES = "import toy\ntry: toy.use(63)\nexcept RuntimeError: pass\n"


@pytest.fixture
def python(run, tmp_path):
    (tmp_path / "site-packages/toy").mkdir(parents=True)
    (tmp_path / "site-packages/toy/__init__.py").write_text(FRAMEWORK)

    def run_script(text, **settings):
        (tmp_path / "job.py").write_text(text)
        return run.command([sys.executable, "job.py"], PYTHONPATH=tmp_path / "site-packages", **settings)

    return run_script


def own_place(record):
    (frame,) = [each for each in record["stack"] if each.get("own")]
    return os.path.basename(frame["file"]), frame["line"]


def test_a_caught_exception_is_handled_if_the_program_goes_on(python):
    assert python(CATCHES + "toy.allocate(4096)\n").alarms == []
    python(CATCHES).only("bad-device")


def test_a_worker_that_leaves_by_exit_has_logged_the_handling(python):
    result = python(CATCHES + "toy.allocate(4096)\nimport os\nos._exit(0)\n")
    assert result.records("handled")[0]["finding"] == result.only("bad-device")["number"]


def test_a_status_that_ctypes_returns_is_not_raised(python):
    python("import toy\ntoy.cuda.cudaSetDevice(63)\ntoy.allocate(4096)\n").only("bad-device")


def test_the_uncaught_exception_is_logged_with_its_line(python):
    result = python(CATCHES + "toy.allocate(4096)\n{}['r\\udcffate']\n")
    (exception,) = result.records("exception")
    assert (exception["name"], exception["text"]) == ("KeyError", "'r\\udcffate'")
    assert own_place(exception) == ("job.py", 5)
    assert result.logs[0][-1]["exit_code"] == 1


@pytest.mark.parametrize("ending", ["", "raise SystemExit(2)", "try: 1 / 0\nexcept Exception: pass"])
def test_other_endings_log_no_exception(python, ending):
    assert python(f"import toy\ntoy.allocate(4096)\n{ending}\n").records("exception") == []


def test_an_exception_that_a_console_caught_did_not_end_the_run(python):
    script = "import code, toy\ntoy.allocate(64)\ncode.InteractiveInterpreter().runsource('1 / 0')\n"
    assert python(script + "raise SystemExit(1)\n").records("exception") == []


def test_an_exception_comes_with_its_cause_and_runs_no_code_of_the_program(python):
    script = (
        "import toy\ntoy.allocate(64)\nclass Loud(Exception):\n  def __str__(self): return str(print(1))\n"
    )
    (exception,) = python(script + "raise Loud(7) from MemoryError('no room')\n").records("exception")
    assert exception["text"] == "(7,)\nraised from MemoryError: no room"


def test_cuda_that_starts_on_another_thread_still_gets_the_exception(python):
    script = "import threading, toy\nt = threading.Thread(target=toy.allocate, args=[64])\n"
    script += "t.start()\nt.join()\n1 / 0\n"
    assert python(script).records("exception")[0]["name"] == "ZeroDivisionError"


@pytest.mark.parametrize("claim, place", [("", "job.py"), ("other, Toy", "__init__.py"), ("to", "job.py")])
def test_a_package_can_be_the_users_own(python, claim, place):
    finding = python("import toy\ntoy.use(63)\n", CUDATRACE_OWN_PACKAGES=claim).only("bad-device")
    assert own_place(finding)[0] == place


def test_a_reservation_fails_for_addresses_not_memory(python):
    script = (
        "import ctypes, toy\ntoy.allocate(64)\nsize, zero = ctypes.c_size_t(1 << 60), ctypes.c_size_t(0)\n"
        "ctypes.CDLL('libcuda.so.1').cuMemAddressReserve(ctypes.byref(zero), size, zero, zero, zero)\n"
    )
    finding = python(script).only("out-of-memory")
    says(finding, "address space", "ulimit -v")
    assert "are free" not in finding["summary"]


WANTS = "import ctypes\nfor name in {}:\n  try: ctypes.CDLL(name)\n  except OSError: pass\n"


def test_a_fallback_to_the_cpu_draws_a_warning(python):
    result = python(WANTS.format(["libcudnn.so.77", "libcudnn.so.76"]))
    says(result.only("library-missing", "warning"), "libcudnn.so.76", "CPU")


def test_a_slow_run_that_is_interrupted_draws_that_warning_too(python):
    result = python(WANTS.format(["libcudnn.so.77"]) + "raise KeyboardInterrupt\n")
    says(result.only("library-missing", "warning"), "CPU")
    assert [each["name"] for each in result.records("exception")] == ["KeyboardInterrupt"]


def test_a_probe_before_the_fallback_is_no_use_of_the_gpu(python):
    python("import toy\ntoy.allocate(64)\n" + WANTS.format(["libcudnn.so.77"])).only(
        "library-missing", "warning"
    )


def test_the_exception_is_logged_beside_a_missing_library(python):
    assert python(WANTS.format(["libcudnn.so.77"]) + "{}[1]\n").records("exception")[0]["name"] == "KeyError"


@pytest.mark.parametrize(
    "script",
    [
        WANTS.format(["libcudart.so.77", "libcudart.so.13"]),
        WANTS.format(["libnvidia-ml.so.77", "libcurl.so.77"]),
        WANTS.format(["libcudnn.so.77"]) + "import toy\ntoy.allocate(4096)\n",
    ],
)
def test_a_library_that_was_not_needed_draws_nothing(python, script):
    python(script).assert_healthy()


def test_a_failed_dlopen_counts_without_dlerror(run, python):
    opener = run.compile_library(
        "libopens.so", 'void* dlopen(); void start() { dlopen("libcublas.so.77", 1); }'
    )
    says(
        python(f"import ctypes\nctypes.CDLL('{opener}').start()\n").only("library-missing", "warning"),
        "libcublas",
    )


def test_a_plugin_at_the_address_of_an_unloaded_one_gets_its_own_stack(run, python):
    source = "int fail() { return cudaSetDevice(63) + 1; }"
    plugins = [str(run.compile_library(name, source)) for name in ("libone.so", "libtwo.so")]
    script = (
        "import _ctypes, ctypes, toy\ntoy.allocate(64)\n"
        f"for path in {plugins}:\n  plugin = ctypes.CDLL(path)\n"
        "  plugin.fail()\n  _ctypes.dlclose(plugin._handle)\n"
    )
    assert [each["stack"][0]["module"] for each in python(script).alarms] == plugins


INDUCTOR = """
import ctypes
scope = {"cuda": ctypes.CDLL("libcudart.so.13")}
exec("def launcher():\\n  cuda.cudaSetDevice(63)", scope)
def run():
    scope["launcher"]()
"""


@pytest.mark.parametrize("program, file", [(["job.py"], "job.py"), (["-c"], "<string>")])
def test_the_line_is_the_users_and_not_one_that_a_framework_made(run, tmp_path, program, file):
    (tmp_path / "site-packages/torch/_inductor").mkdir(parents=True)
    (tmp_path / "site-packages/torch/__init__.py").touch()
    (tmp_path / "site-packages/torch/_inductor/heuristics.py").write_text(INDUCTOR)
    script = "from torch._inductor import heuristics\n\nheuristics.run()\nraise SystemExit(1)\n"
    (tmp_path / "job.py").write_text(script)
    result = run.command([sys.executable, *program, script], PYTHONPATH=tmp_path / "site-packages")
    assert own_place(result.only("bad-device")) == (file, 3)
