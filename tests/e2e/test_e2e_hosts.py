"""Awkward hosts and surroundings. The harness itself requires the same output and status as a plain run."""

import shutil
import socket
import sys

import pytest
from e2e_harness import (
    PROGRAMS,
    RUNTIMES,
    SANITIZER,
    STATIC,
    lines_in,
    marked_lines,
    says,
    sim_only,
    unsanitized,
)

needs_java = pytest.mark.skipif(shutil.which("javac") is None, reason="needs a JDK")


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario",
    [
        "errno_and_dlerror_are_kept",
        "exceptions_are_thrown",
        "threads_are_cancelled",
        "small_thread_stack",
        "no_descriptor_is_kept",
        "no_child_appears",
        # The real driver's own threads leave signals unblocked.
        pytest.param("signals_reach_the_program", marks=sim_only),
        "stderr_is_closed",
        "stderr_is_a_broken_pipe",
        "exec_after_error",
    ],
)
def test_error_is_reported_without_harm(run, scenario, program):
    result = run(scenario, program=program)
    assert result.status == 0
    says(result.only("bad-device"), "66")


@pytest.mark.parametrize("program", RUNTIMES)
@pytest.mark.parametrize(
    "scenario",
    [
        "calls_from_thread_destructors",
        pytest.param("thread_is_cancelled_inside_a_wait", marks=[sim_only, unsanitized]),
        pytest.param("main_thread_exits", marks=[sim_only, unsanitized]),
    ],
)
def test_healthy_host(run, scenario, program):
    result = run(scenario, program=program)
    result.assert_healthy()
    assert result.stdout.endswith("read_int(total) -> 5\n")


@sim_only  # the real driver has descriptors of its own
def test_descriptors_are_closed_and_reused(run):
    result = run("descriptors_are_closed_and_reused")
    assert result.stdout.endswith("SEEK_END) -> 0\n")
    assert len(result.alarms) == 2


@unsanitized
@pytest.mark.parametrize("scenario", ["descriptors_are_used_up", "file_size_limit_is_reached"])
def test_resource_limit(run, scenario):
    result = run(scenario)
    assert result.status == 0
    assert "bad-device" in result.stderr


@sim_only
@pytest.mark.parametrize("program", RUNTIMES)
def test_exit_while_threads_launch(run, program):
    assert run("exit_while_threads_launch", program=program).status == 5


def test_child_can_use_the_loader_whatever_its_parent_was_doing(run):
    assert "status -> 0" in run("fork_while_errors_are_checked").stdout


@pytest.mark.skipif(
    "asan" in SANITIZER, reason="the address sanitizer's allocator can stay locked in a child"
)
@pytest.mark.parametrize("program", RUNTIMES)
def test_fork_during_reports(run, program):
    result = run("fork_during_reports", program=program)
    assert result.stdout.count("child_status -> 0") == 8
    assert [each["id"] for each in result.alarms].count("fork-after-init") == 8


@pytest.mark.parametrize("variable", ["CUDATRACE_JSON", "CUDATRACE_LOG"])
@pytest.mark.parametrize("path", ["/dev/full", "no/such/folder/log"])
def test_full_disk_or_unwritable_log_gets_one_line(run, variable, path):
    result = run("many_calls_fail_after_fault", **{variable: path})
    assert result.status == 0
    assert len([line for line in result.stderr.splitlines() if "cudatrace" in line and path in line]) == 1
    assert "gpu-fault" in result.stderr


@pytest.mark.parametrize(
    "variable, value",
    [("CUDATRACE_ATTRIBUTION", "fast"), ("CUDATRACE_HANG_SECONDS", "soon"), ("CUDATRACE_ATRIBUTION", "sync")],
)
def test_bad_option_gets_one_line(run, variable, value):
    result = run("healthy_launches", **{variable: value})
    (line,) = result.stderr.splitlines()
    assert variable in line


def test_text_goes_to_an_expanded_path(run, tmp_path):
    result = run("bad_ordinal", CUDATRACE_LOG="%h-%q{RANK}-%p-%%.txt", RANK=3)
    name = f"{socket.gethostname()}-3-{result.logs[0][0]['pid']}-%.txt"
    assert "bad-device" in (tmp_path / name).read_text()
    assert result.stderr == ""


@pytest.mark.parametrize("symbolizer", [None, "exit 1", "echo nonsense", "kill -SEGV $$"])
def test_library_without_a_working_symbolizer(run, tmp_path, symbolizer):
    (tmp_path / "lib").mkdir()
    run.library = shutil.copy(run.library, tmp_path / "lib")
    if symbolizer:
        shutil.copytree(run.build / "libexec", tmp_path / "libexec")
        for program in filter(lambda path: path.is_file(), (tmp_path / "libexec").rglob("*")):
            program.write_text(f"#!/bin/sh\n{symbolizer}\n")
    finding = run("late_fault", program=STATIC).only("gpu-fault")
    assert (finding["certainty"], finding["launch"]) == ("exact", 1234)
    assert any(frame.get("module", "").endswith(STATIC) and frame["offset"] for frame in finding["stack"])


@unsanitized
def test_shell_and_its_children(run):
    script = (
        f"echo one | tr a-z A-Z; (exit 3); echo $?; {run.file('shared_runtime')} bad_ordinal | wc -l; exit 4"
    )
    result = run.command(["bash", "-c", script], "bad_ordinal")
    result.caused("bad-device")
    assert (result.status, result.stdout, len(result.logs)) == (4, "ONE\n3\n1\n", 1)


@unsanitized
@needs_java
@pytest.mark.parametrize(
    "action, finding_id, kernel", [("fault", "gpu-fault", "store"), ("hang", "hang", "spin")]
)
def test_jvm(run, action, finding_id, kernel):
    command = ["java", PROGRAMS / "Host.java", run.file("libplugin.so"), action]
    result = run.command(command, CUDATRACE_HANG_SECONDS=1 if action == "hang" else 60)
    assert "caught\n" in result.stdout
    assert kernel in result.only(finding_id, None)["kernel"]


@unsanitized
class TestPython:
    HOST = PROGRAMS / "host.py"

    def host(self, run, function, **settings):
        return run.command([sys.executable, self.HOST, run.file("libplugin.so"), function], **settings)

    def test_healthy(self, run):
        self.host(run, "healthy").assert_healthy()

    @pytest.mark.parametrize("function", ["fault", "fault_on_thread"])
    def test_python_and_native_frames_are_merged(self, run, function):
        finding = self.host(run, function).only("gpu-fault")
        marks = [(PROGRAMS / "plugin.cu", "LAUNCH"), (self.HOST, "CAUSE"), (self.HOST, "OUTER")]
        lines = [lines_in([frame]) for frame in finding["stack"]]
        depths = [lines.index(marked_lines(source, mark)) for source, mark in marks]
        assert depths == sorted(depths)

    def test_autograd_thread_shows_the_call_of_backward(self, run, tmp_path):
        (tmp_path / "torch/autograd").mkdir(parents=True)
        (tmp_path / "torch/__init__.py").touch()
        (tmp_path / "torch/autograd/__init__.py").write_text(
            "def backward(engine, x):\n    return engine(x)\n"
        )
        finding = self.host(run, "fault_in_backward", PYTHONPATH=tmp_path).only("gpu-fault")
        assert lines_in(finding["stack"]) & marked_lines(self.HOST, "BACKWARD")
