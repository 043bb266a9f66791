"""Crashes on the host. The harness itself requires the same output and signal as a plain run."""

import functools
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest
from e2e_harness import PROGRAMS, lines_in, marked_lines, says, sim_only, unsanitized

pytestmark = unsanitized

SIGNALS = {
    "fault": signal.SIGSEGV,
    "overflow": signal.SIGSEGV,
    "abort": signal.SIGABRT,
    "illegal": signal.SIGILL,
    "division": signal.SIGFPE,
    "bus": signal.SIGBUS,
}
either_order = pytest.mark.parametrize("order", ["before", "after"])


@pytest.fixture
def crash(run):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return functools.partial(run, program="crashes")


def verdict(run, *scenario):
    return run.cudatrace("run", "--out", "out", "--", run.file("crashes"), *scenario)[2].split("verdict: ")[1]


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("host_reads_gpu_memory", ["SIGSEGV", "GPU memory, 12 bytes into", "4 KiB", "cudaMemcpy"]),
        ("host_reads_freed_gpu_memory", ["GPU memory", "freed at crashes.cpp"]),
        ("host_writes_freed_pinned_memory", ["pinned", "freed at crashes.cpp", "Move the free"]),
        ("gpu_memory_is_given_to_free", ["free or delete was given GPU memory", "Use cudaFree"]),
    ],
)
def test_cuda_memory(crash, scenario, words):
    result = crash(scenario)
    finding = result.caused("host-crash")
    assert result.status == -signal.SIGSEGV
    assert result.relates(finding, "RELATED")
    says(finding, *words)


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("null_is_read", "0x8, probably through a null pointer"),
        ("null_is_called", "called a null pointer"),
        pytest.param("copy_from_a_bad_host_pointer", "cudaMemcpy crashed", marks=sim_only),
        ("heap_is_corrupt", r"libc says .*(free|corrupt)"),
        ("malloc_is_locked_in_a_new_thread", "null pointer"),
        ("threads_crash_at_once", "GPU memory"),
        ("main_ends_during_the_report", "GPU memory"),
        ("exception_is_not_caught", "exception"),
    ],
)
def test_other_crash(crash, scenario, words):
    result = crash(scenario)
    assert result.status < 0
    says(result.caused("host-crash"), words)


@pytest.mark.parametrize("length", [300, 20_000])
def test_assertion_in_a_long_signature(crash, length):
    finding = crash("assertion_in_a_long_signature", str(length)).caused("host-crash")
    assert "an assertion failed" in finding["summary"] and "libc says" not in str(finding)


def test_dead_handle(crash):
    result = crash("call_crashes_with_a_dead_handle", CUDASIM_CRASH_ON_DEAD_EVENT=1)
    finding = result.caused("host-crash" if result.status != 0 else "bad-handle")
    assert result.relates(finding, "RELATED")
    says(finding, "cudaEventRecord", "reset")


@pytest.mark.parametrize("kind", [kind for kind in SIGNALS if kind != "overflow"])
def test_each_signal(crash, kind):
    result = crash("crash_of_kind", kind)
    assert result.status == -SIGNALS[kind]
    says(result.caused("host-crash"), "aborted" if kind == "abort" else SIGNALS[kind].name)


@pytest.mark.parametrize("scenario", [("crash_of_kind", "overflow"), ("thread_overflows",)])
def test_stack_overflow(crash, scenario):
    finding = crash(*scenario).only("host-crash")
    says(finding, "ran out of stack")
    assert "recurse" in finding["stack"][0]["function"]


@sim_only
@pytest.mark.parametrize("kind", SIGNALS)
def test_the_core_would_be_the_same(crash, kind):
    result = crash("last_signal_is_shown", kind)
    number, _, same_address, difference = (int(line.split()[-1]) for line in result.stdout.splitlines())
    assert (number, same_address, difference) == (SIGNALS[kind], 1, 0)
    result.only("host-crash")


def test_a_crash_of_the_report_does_not_change_the_signal(crash):
    assert crash("environment_is_wild").status == -signal.SIGABRT


def test_a_report_that_is_stuck_is_given_up(crash):
    assert crash("loader_is_locked_for_ever").status == -signal.SIGSEGV


@pytest.mark.parametrize("kind", ["overflow", "abort"])
def test_no_report_without_cuda(crash, kind):
    assert crash("crash_without_cuda", kind).logs == []
    result = crash("child_crashes", kind)
    result.assert_healthy()
    assert result.stdout == f"child_status -> {SIGNALS[kind]:d}\n"


def test_no_handler_without_cuda(crash):
    assert crash("no_handler_without_cuda").stdout.count("SIG_DFL -> 1") == 2


@pytest.mark.parametrize("scenario", ["abort_after_an_error", "exception_after_an_error"])
def test_an_abort_on_an_error_is_no_second_cause(run, crash, scenario):
    result = crash(scenario)
    result.only("bad-device")
    assert "host-crash" not in result.stderr
    assert verdict(run, scenario).startswith("bad-device at crashes.cpp")


@pytest.mark.parametrize(
    ("scenario", "leader"),
    [
        (("assertion_after_an_ignored_error", "2"), "bad-device"),
        (("assertion_after_an_ignored_error", "50"), "host-crash"),
        (("null_after_a_failed_allocation",), "out-of-memory"),
    ],
)
def test_a_recent_error_leads_a_crash_without_a_cause(run, crash, scenario, leader):
    first, last = crash(*scenario).alarms
    assert (first["id"] != "host-crash", last["id"]) == (True, "host-crash")
    assert verdict(run, *scenario).startswith(leader)


def test_the_report_has_the_crash_and_the_last_calls(run, crash):
    assert verdict(run, "host_reads_gpu_memory").startswith("host-crash at crashes.cpp:")
    report = (run.folder / "out/report.md").read_text()
    assert "GPU memory" in report and "signal 11" in report and "cudaMalloc = 0" in report


def test_a_signal_from_outside_is_no_error(crash):
    result = crash("signal_is_sent")
    assert result.status == -signal.SIGABRT
    result.assert_healthy()


def test_the_program_sees_the_default_actions(crash):
    assert "SIG_DFL -> 0" not in crash("actions_are_asked_for").stdout


@either_order
@pytest.mark.parametrize(
    ("scenario", "status"),
    [
        ("handler_recovers_by_mprotect", 0),
        ("handler_recovers_by_longjmp", 0),
        ("handler_only_replaces_the_default", 7),
    ],
)
def test_a_handled_fault_is_no_finding(crash, scenario, status, order):
    result = crash(scenario, order)
    assert result.status == status
    result.assert_healthy()


@either_order
@pytest.mark.parametrize("scenario", ["handler_chains", "handler_raises_again", "handler_aborts"])
def test_a_handler_that_gives_up_gets_the_first_fault_told(crash, scenario, order):
    says(crash(scenario, order).caused("host-crash"), "SIGSEGV", "GPU memory")


@either_order
@pytest.mark.parametrize("scenario", ["handler_runs_once", "handler_chains_past_libc"])
def test_a_handler_that_goes_past_the_hooks_works(crash, scenario, order):
    assert crash(scenario, order).status == -signal.SIGSEGV


def python(run, *arguments):
    return run.command([sys.executable, PROGRAMS / "crash.py", run.file("libcrashing.so"), *arguments])


@pytest.mark.parametrize("faulthandler", ["never", "before", "after"])
@pytest.mark.parametrize(("action", "words"), [("read", "GPU memory"), ("abort", "aborted")])
def test_python(run, crash, faulthandler, action, words):
    result = python(run, faulthandler, action)
    assert ("Fatal Python error" in result.stdout) == (faulthandler != "never")
    finding = result.only("host-crash")
    says(finding, words)
    assert marked_lines(PROGRAMS / "crash.py", "CAUSE") <= lines_in(finding["stack"])
    if action == "read":
        assert marked_lines(PROGRAMS / "crashing.cpp", "CAUSE") == lines_in(finding["stack"][:1])


def test_asking_faulthandler_for_a_traceback_is_no_error(run, crash):
    result = python(run, "after", "sent")
    assert "Fatal Python error" in result.stdout
    result.assert_healthy()


@pytest.mark.skipif(shutil.which("javac") is None, reason="needs a JDK")
def test_java(run, crash):
    subprocess.run(["javac", "-d", run.folder, PROGRAMS / "Crash.java"], check=True)
    java = ["java", "-Xcheck:jni", "-XX:+DisplayVMOutputToStderr", "Crash", run.file("libcrashing.so")]
    result = run.command(java)
    assert result.stdout == "0\ncaught\n"
    result.assert_healthy()
    # The JVM's own report has its process id.
    result = run.command(["sh", "-c", 'exec "$@" >/dev/null', "sh", *java, "crash"])
    assert result.status == -signal.SIGABRT
    assert len(list(run.folder.glob("hs_err_pid*.log"))) == 2
    says(result.only("host-crash"), "SIGSEGV", "GPU memory")


@pytest.mark.skipif(shutil.which("go") is None, reason="needs Go")
def test_go(run, crash):
    program = run.folder / "crash"
    linking = f"-L{run.file('')} -lcrashing -Wl,--allow-shlib-undefined"
    settings = {"CGO_LDFLAGS": linking, "CGO_ENABLED": "1", "GOCACHE": str(run.folder / "cache")}
    subprocess.run(
        ["go", "build", "-o", program, PROGRAMS / "crash.go"], env=os.environ | settings, check=True
    )
    result = run.command([program])
    assert result.stdout == "0\ntrue\n"
    result.assert_healthy()
    result = run.command([program, "crash"])
    assert result.status == 2 and "[signal SIGSEGV" in result.stderr
    assert run.command([program, "crash"], GOTRACEBACK="crash").status == -signal.SIGABRT


@sim_only
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitizer_tells_of_the_crash_itself(run, crash, sanitizer):
    source = run.folder / "sanitized.c"
    source.write_text("int read_gpu_memory(void); int main(void) { return read_gpu_memory(); }")
    linking = [f"-L{run.file('')}", "-lcrashing", "-Wl,--allow-shlib-undefined"]
    subprocess.run(
        ["cc", f"-fsanitize={sanitizer}", source, "-o", run.folder / "sanitized", *linking], check=True
    )
    options = "log_path=told:exitcode=9"
    result = run.command(
        ["sh", "-c", "exec setarch -R ./sanitized 2>/dev/null"], ASAN_OPTIONS=options, TSAN_OPTIONS=options
    )
    assert result.status == 9
    assert ["SEGV on unknown address" in log.read_text() for log in run.folder.glob("told.*")] == [True, True]
    result.assert_healthy()
