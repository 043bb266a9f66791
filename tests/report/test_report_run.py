"""`cudatrace run` stands between the user and the command without being felt."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys

import pytest
from report_harness import DOCS, of_type, read_log


def test_streams_arguments_and_status_are_the_commands(shell):
    script = 'cat; printf "%s|" "$@"; exit 7'
    result = shell.cudatrace(
        "run", "--", "sh", "-c", script, "sh", "--out", "[a,b]", "", "--", "report", feed="in|"
    )
    assert (result.returncode, result.stdout) == (7, "in|--out|[a,b]||--|report|")
    [folder] = shell.folder.iterdir()
    assert f"{folder}/report.md" in result.stderr and "no traced process used CUDA" in result.stderr
    assert "exited with status 7" in (folder / "report.md").read_text()


def test_the_dashes_may_be_left_out(shell):
    assert shell.cudatrace("run", "--trace", "echo", "--notes", "path").stdout == "--notes path\n"


def test_an_existing_preload_stays_first(shell):
    result = shell.cudatrace("run", "--", "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6")
    assert result.stdout == f"libm.so.6:{shell.build}/lib/libcudatrace.so\n"


def test_an_installed_path_may_have_spaces(shell):
    prefix = shell.folder / "my tools"
    for name in ("bin/cudatrace", "lib/libcudatrace.so"):
        (prefix / name).parent.mkdir(parents=True)
        shutil.copy(shell.build / name, prefix / name)
    assert (
        "my tools/lib/libcudatrace.so"
        in shell.run(prefix / "bin/cudatrace", "run", "cat", "/proc/self/maps").stdout
    )


def test_children_write_to_one_folder_from_anywhere(shell):
    script = f"cd / && {shell.reporter} warning=one && {shell.reporter} error=two"
    result = shell.cudatrace("run", "--out", "100% new/out", "--", "sh", "-c", script)
    assert result.returncode == 0 and "1 error and 1 warning in 2 processes" in result.stderr
    records = [record for log in (shell.folder / "100% new/out").glob("*.jsonl") for record in read_log(log)]
    assert (len(of_type(records, "finding")), len(of_type(records, "run"))) == (2, 1)


def test_a_tilde_that_the_shell_left_is_the_home_folder(shell):
    shell.cudatrace("run", "--out=~/out", "--", shell.reporter, "error=x", HOME=shell.folder / "home")
    assert [each.name for each in shell.folder.iterdir()] == ["home"]
    assert (shell.folder / "home/out/report.md").is_file()


@pytest.mark.parametrize("step, status", [("error=x", 42), ("warning=x", 0)])
def test_error_exitcode(shell, step, status):
    assert shell.cudatrace("run", "--error-exitcode", 42, "--", shell.reporter, step).returncode == status


def test_error_exitcode_is_each_ranks_own(shell):
    run = ["run", "--out", "out", "--error-exitcode", 42, "--", shell.reporter]
    assert shell.cudatrace(*run, "error=x", RANK=0).returncode == 42
    assert shell.cudatrace(*run, "begin", RANK=1).returncode == 0
    assert "already holds" in shell.cudatrace(*run, "begin", RANK=0).stderr


def test_switches_can_be_turned_off_and_lists_repeated(shell):
    flags = ["--trace=0", "--marker-kernels", "0", "--suppress", "hang", "--suppress", "slow-jit"]
    lines = shell.cudatrace("run", *flags, "--", "env", CUDATRACE_TRACE=1).stdout.splitlines()
    assert {"CUDATRACE_TRACE=0", "CUDATRACE_MARKER_KERNELS=0", "CUDATRACE_SUPPRESS=hang,slow-jit"} <= set(
        lines
    )


def test_a_worker_that_skips_exit_handlers_is_no_headline(shell):
    shell.cudatrace("run", "--out", "out", "--", "sh", "-c", f"{shell.reporter} begin raise=9; true")
    assert (shell.folder / "out/report.md").read_text().startswith("## No CUDA error or warning")


def test_the_findings_page_lists_exactly_the_ids_that_can_be_suppressed(shell):
    listed = re.findall(r"^\| \[`([a-z-]+)`\]", (DOCS / "findings.md").read_text(), re.MULTILINE)
    header = (DOCS.parent / "shim/report/finding_id.h").read_text()
    assert sorted(listed) == sorted(re.findall(r'name = "([a-z-]+)"', header))
    assert shell.cudatrace("run", "--suppress", ",".join(listed), "--", "true").returncode == 0


def test_flags_become_variables(shell):
    result = shell.cudatrace("run", "--attribution", "SYNC", "--notes", "--", "env")
    assert {"CUDATRACE_ATTRIBUTION=SYNC", "CUDATRACE_NOTES=1"} <= set(result.stdout.splitlines())


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--attribution", "fast"], "takes auto, markers, sync or off"),
        (["--suppress", "kernal:x"], "a rule is"),
        (["--suppress", "gpu-falt"], "no finding has that id"),
        (["--suppress-file", "missing"], "No such file"),
        (["--error-exitcode", "256"], "1 to 255"),
        (["--out", "/dev/null/out"], "cannot make the folder"),
        (["--atribution", "sync"], "--atribution"),
    ],
)
def test_a_bad_flag_stops_before_the_command_runs(shell, flags, message):
    result = shell.cudatrace("run", *flags, "--", "touch", "ran")
    assert (result.returncode, list(shell.folder.iterdir())) == (2, [])
    assert message in result.stderr


def test_an_earlier_run_is_neither_mixed_in_nor_lost(shell):
    shell.cudatrace("run", "--out", "out", "--", shell.reporter, "error=old")
    result = shell.cudatrace("run", "--out", "out", "--", "true")
    assert result.returncode == 2 and "already holds" in result.stderr
    assert "old" in (shell.folder / "out/report.md").read_text()


@pytest.mark.parametrize("program, status", [("no-such-program", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_start(shell, program, status):
    result = shell.cudatrace("run", "--", program)
    assert (result.returncode, list(shell.folder.iterdir())) == (status, [])
    assert f"cannot run {program}" in result.stderr


def test_a_static_program_is_said_to_be_out_of_reach(shell):
    subprocess.run(
        ["cc", "-static", "-xc", "-", "-o", shell.folder / "static"], input=b"int main(){}", check=True
    )
    result = shell.cudatrace("run", "--", "./static")
    assert result.returncode == 0 and "linked statically" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT, signal.SIGKILL])
def test_it_dies_of_the_commands_signal_after_the_report(shell, number):
    steps = ["begin", "launch=scatter", "enter=cuCtxSynchronize", f"raise={number.value}"]
    assert shell.cudatrace("run", "--out", "out", "--", shell.reporter, *steps).returncode == -number
    report = (shell.folder / "out/report.md").read_text()
    assert f"killed by signal {number.value}" in report.splitlines()[0]
    assert "cuCtxSynchronize had not returned" in report and "launch #1 scatter" in report


# Exits with the number of signals that came within a second of the first.
COUNT_SIGNALS = """
import os, signal, sys
wanted = {int(sys.argv[1])}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", os.isatty(0), flush=True)
count = bool(signal.sigtimedwait(wanted, 60))
while signal.sigtimedwait(wanted, 1):
    count += 1
sys.exit(10 + count)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_is_passed_on(shell, number):
    with shell.start(
        shell.command, "run", "--", sys.executable, "-c", COUNT_SIGNALS, number.value
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(60) == 11


def test_ctrl_c_on_the_terminal_arrives_once(shell):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", shell.command, "run", "--", sys.executable, "-c", COUNT_SIGNALS, 2]
    with open(ours, "wb", 0) as keyboard, open(theirs) as terminal, shell.start(
        *command, stdin=terminal
    ) as process:
        assert process.stdout.readline() == "ready True\n"
        keyboard.write(b"\x03")
        assert process.wait(60) == 11


def test_killing_it_kills_the_command(shell):
    with shell.start(shell.command, "run", "--", "sh", "-c", "echo ready; exec sleep 100") as process:
        process.stdout.readline()
        process.kill()
        assert process.communicate(timeout=30)[0] == ""


def test_signal_settings_and_descriptors_are_inherited(shell):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.close(0)

    for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        plain = shell.run(*command, preexec_fn=ignore)
        assert shell.cudatrace("run", "--", *command, preexec_fn=ignore).stdout == plain.stdout


def test_the_options_page_is_in_step_with_the_table(shell):
    """The flags come from the table, so the help stands for it."""
    listed = {}
    for entry in shell.cudatrace("run", "--help").stdout.split("\n  --")[1:]:
        flag, _, text = " ".join(entry.split()).partition(" ")
        listed["CUDATRACE_" + flag.upper().replace("-", "_")] = text.replace("TEXT ", "", 1)
    rows = [
        re.sub(r"`|\[|\]\([^)]*\)", "", line).split(" | ")
        for line in (DOCS / "options.md").read_text().splitlines()
        if line.startswith("| `CUDATRACE_")
    ]
    not_flags = {"CUDATRACE_JSON", "CUDATRACE_FLIGHT_RECORDER"}
    not_options = {"CUDATRACE_ERROR_EXITCODE", "CUDATRACE_NO_REDACT"}
    assert {row[0][2:] for row in rows} - not_flags == set(listed) - not_options
    for variable, takes, default, meaning in rows:
        expected = meaning[:-2]
        if (takes, default) != ("1 or 0", "0"):  # what is off by default is a bare flag
            expected += f". Takes {takes}" + (f" (default: {default})" if default != "none" else "")
        assert listed.get(variable[2:], expected) == expected
