"""Programs that get in the way of their logs, of descriptor 2, or of the preload itself."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from report_harness import of_type

PRELUDE = """
import ctypes, os, resource, subprocess
libc = ctypes.CDLL(None)
cuda = ctypes.CDLL("libcudart.so.13")
driver = ctypes.CDLL("libcuda.so.1")
def start(): cuda.cudaFree(None)
def fail(): cuda.cudaSetDevice(7)
def create(name): return libc.open(name.encode(), os.O_WRONLY | os.O_CREAT, 0o600)
def limit(kind, value): resource.setrlimit(kind, (value, value))
def use_up_descriptors():
    limit(resource.RLIMIT_NOFILE, 64)
    while libc.open(b"/dev/null", 0) >= 0: pass
"""

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
OBSTACLES = [
    "limit(resource.RLIMIT_NOFILE, 0)",
    "limit(resource.RLIMIT_FSIZE, 0)",
    pytest.param("os.setuid(65534)", marks=as_root),
    pytest.param("os.mkdir('jail'); os.chroot('jail')", marks=as_root),
]
ENDS = ["os._exit(0)", "os.kill(os.getpid(), 9)"]


def python(code):
    return [sys.executable, "-c", PRELUDE + code]


def traced(shell, *command, before=(), **settings):
    run = [shell.command, "run", "--out", "out", "--error-exitcode", 42, "--"]
    return shell.run(*before, *run, *command, LD_LIBRARY_PATH=shell.build / "sim", **settings)


def preloaded(shell, *command, **settings):
    libraries = {"LD_LIBRARY_PATH": shell.build / "sim", "LD_PRELOAD": shell.build / "lib/libcudatrace.so"}
    return shell.run(*command, **libraries, **settings)


def headline(shell):
    return (shell.folder / "out/report.md").read_text().splitlines()[0]


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_finding_outlives_the_way_to_its_log(shell, obstacle, end):
    assert traced(shell, *python(f"start(); {obstacle}; fail(); {end}")).returncode == 42
    assert headline(shell).startswith("## `bad-device`")


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_healthy_program_that_lost_nothing_is_clear(shell, obstacle):
    assert traced(shell, *python(f"start(); {obstacle}; start()")).returncode == 0
    assert headline(shell) == "## No CUDA error or warning"


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_process_that_never_could_write_is_heard_of(shell, obstacle, end):
    result = traced(shell, *python(f"{obstacle}; fail(); {end}"))
    assert result.returncode == 42 and headline(shell).startswith("## Records were lost")
    closing = [line for line in result.stderr.splitlines() if re.match("cudatrace: (?!passing)", line)]
    assert "errors may be missing" in closing[0] and "sudo" not in result.stderr
    assert shell.report("out").startswith("## Records were lost")


def test_a_program_that_used_up_its_descriptors_loses_nothing(shell):
    code = "start(); use_up_descriptors(); fail(); print(os.fstat(0).st_nlink)"
    assert preloaded(shell, *python(code), CUDATRACE_JSON="log.jsonl").returncode == 0
    assert "bad-device" in [each["id"] for each in of_type(shell.log(), "finding")]
    assert shell.log()[-1]["records"] == len(shell.log()) - 1


def test_a_loss_that_passed_is_in_the_log(shell):
    code = "start(); os.rename('logs', 'away'); fail(); os.rename('away', 'logs')"
    (shell.folder / "logs").mkdir()
    preloaded(shell, *python(code), CUDATRACE_JSON="logs/a.jsonl")
    assert of_type(shell.log("logs/a.jsonl"), "lost")[0]["reason"] == "No such file or directory"
    assert shell.report("logs").startswith("## Records were lost")


def test_the_flight_file_counts_what_it_has_no_room_for(shell):
    code = "start(); limit(resource.RLIMIT_FSIZE, 0); start(); os.kill(os.getpid(), 9)"
    preloaded(shell, *python(code), CUDATRACE_JSON="a.jsonl", CUDATRACE_FLIGHT_RECORDER=1, CUDATRACE_TRACE=1)
    assert shell.report(".").startswith("## Records were lost")


def test_removed_logs_are_no_all_clear(shell):
    assert traced(shell, "sh", "-c", f"{shell.reporter} error=x; rm -r out").returncode == 42
    assert headline(shell).startswith("## Records were lost")


@pytest.mark.parametrize(
    "code, expected", [("start(); {}; fail()", "bad-device"), ("{}; fail()", "Records were lost")]
)
def test_a_full_disk_still_gets_a_report(shell, code, expected):
    (shell.folder / "out").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=2m none out"
    if not shutil.which("unshare") or shell.run(*private, mount).returncode != 0:
        pytest.skip("cannot mount a small file system")
    script = f'{mount} && "$@"; echo $?; head -1 out/report.md'
    fill = "os.system('cat /dev/zero >out/checkpoint')"
    status, line = traced(
        shell, *python(code.format(fill)), before=[*private, script, "sh"]
    ).stdout.splitlines()
    assert status == "42" and expected in line


@pytest.mark.parametrize(
    "crash, start", [("os.abort()", "## `no-context`"), ("ctypes.string_at(0)", "## Probably `api-error`")]
)
def test_a_routine_failure_before_a_crash_is_the_probable_error(shell, crash, start):
    code = f"driver.cuInit(0); driver.cuCtxGetDevice(ctypes.byref(ctypes.c_int())); {crash}"
    assert traced(shell, *python(code)).returncode == 42
    assert headline(shell).startswith(start)


STDERR = "ctypes.c_void_p.in_dll(libc, 'stderr')"


@pytest.mark.parametrize(
    "redirect",
    [
        "file = create('f'); os.dup2(file, 2); os.close(file)",
        "os.dup2(create('f'), 2, inheritable=False)",
        f"libc.freopen(b'f', b'w', {STDERR})",
        f"libc.freopen64(b'f', b'we', {STDERR})",
        "os.close(2); os.dup2(create('f'), 2)",
        "os.dup2(create('f'), 2); subprocess.run('true', stderr=subprocess.DEVNULL)",
        "os.fork() and (os.wait(), os._exit(0)); os.dup2(create('f'), 2)",
        "os.dup2(create('f'), 2); saved = os.dup(2); os.dup2(create('g'), 2); os.dup2(saved, 2)",
    ],
)
def test_a_redirected_stderr_gets_the_finding(shell, redirect):
    preloaded(shell, *python(f"{redirect}; fail()"))
    assert "bad-device" in (shell.folder / "f").read_text()


@pytest.mark.parametrize(
    "closing, code",
    [
        ("2>&-", "assert create('errors.log') == 2"),
        ("", "os.close(2); assert create('errors.log') == 2"),
        ("", "os.dup2(create('g'), 2); os.close(2); assert create('errors.log') == 2"),
        ("2>&-", "assert create('errors.log') == 2; saved = os.dup(2); os.dup2(1, 2); os.dup2(saved, 2)"),
    ],
)
def test_a_data_file_that_got_descriptor_2_is_left_alone(shell, closing, code):
    assert (
        preloaded(shell, "sh", "-c", f'exec "$@" {closing}', "sh", *python(f"{code}; fail()")).returncode == 0
    )
    assert (shell.folder / "errors.log").read_bytes() == b""


def test_a_pipe_that_got_descriptor_2_is_left_alone(shell):
    code = "os.close(0); os.close(2); assert os.pipe() == (0, 2); fail(); os.close(2); print(os.read(0, 99))"
    assert preloaded(shell, *python(code)).stdout == "b''\n"


SANITIZED = """
#include <dlfcn.h>
#include <stdlib.h>
#ifdef OWN_DEFAULTS
const char* __asan_default_options(void) { return "protect_shadow_gap=0"; }
#endif
int main(int count, char** words) {
  int (*set_device)(int) = dlsym(dlopen("libcudart.so.13", RTLD_NOW), "cudaSetDevice");
  set_device(7);
  char* volatile block = malloc(1);
  block[count - 1] = 0;
  free(block);
}
"""


def sanitized(shell, *flags):
    command = [
        "gcc",
        "-fsanitize=address",
        *flags,
        "-xc",
        "-",
        "-Wl,--no-as-needed",
        "-ldl",
        "-lstdc++",
        "-o",
        shell.folder / "app",
    ]
    if subprocess.run(command, input=SANITIZED.encode(), check=False).returncode != 0:
        pytest.skip("needs gcc's AddressSanitizer")


def test_an_address_sanitizer_program_takes_the_bare_preload(shell):
    sanitized(shell)
    result = preloaded(shell, "./app")
    assert result.returncode == 0 and "bad-device" in result.stderr, result.stderr
    result = preloaded(shell, "./app", "overflow", ASAN_OPTIONS="exitcode=9")
    assert result.returncode == 9 and "heap-buffer-overflow" in result.stderr


@pytest.mark.parametrize(
    "flags, script", [([], "ASAN_OPTIONS=exitcode=9 ./app x"), (["-DOWN_DEFAULTS"], "./app x")]
)
def test_an_address_sanitizer_grandchild_starts_under_run(shell, flags, script):
    sanitized(shell, *flags)
    result = traced(shell, "sh", "-c", f"{script}; echo $?", ASAN_OPTIONS="exitcode=9")
    assert result.stdout == "9\n" and "heap-buffer-overflow" in result.stderr
    assert "bad-device" in headline(shell)
