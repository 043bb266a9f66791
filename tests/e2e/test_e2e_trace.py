"""What a trace tells of launches."""

import re
import sys

from e2e_harness import sim_only, unsanitized

pytestmark = [sim_only, unsanitized]


def trace(run, offset, plugin):
    (run.folder / "job.py").write_text(
        f"import ctypes, sys\nctypes.CDLL(sys.argv[1]).plugin_run(ctypes.c_long({offset}))\n"
    )
    run.command([sys.executable, "job.py", plugin], CUDATRACE_TRACE=1)
    return f"logs-{run.runs}"


def test_a_launch_is_listed_with_its_arguments_and_its_native_line(run):
    listed = run.cudatrace("calls", "--list", trace(run, 5, run.file("libplugin.so")))[1]
    assert re.search(r"of store<int, 7>\(0x[0-9a-f]+, 5\), at plugin.cu:22 ", listed), listed
    assert re.search(r"cudaMalloc\(.*, at plugin.cu:19 ", listed), listed


def test_diff_finds_the_launch_with_another_argument(run):
    plugin = run.folder / "site-packages/libplugin.so"
    plugin.parent.mkdir()
    plugin.write_bytes(run.file("libplugin.so").read_bytes())
    first, same, other = (trace(run, offset, plugin) for offset in (5, 5, 6))
    assert "Calls" not in run.cudatrace("diff", first, same)[1]
    shown = run.cudatrace("diff", first, other)[1]
    assert re.search(r"with other arguments\n +A .*, 5\), at job.py:2\n +B .*, 6\), at job.py:2", shown), (
        shown
    )


def test_the_arguments_that_triton_adds_are_left_out(run):
    launcher = run.folder / "site-packages/triton/backends/nvidia/driver.py"
    launcher.parent.mkdir(parents=True)
    launcher.write_text("import ctypes, sys\nctypes.CDLL(sys.argv[1]).plugin_run(0)  # global_scratch\n")
    run.command([sys.executable, launcher, run.file("libplugin.so")], CUDATRACE_TRACE=1)
    assert re.search(r"of store<int, 7>\(0x[0-9a-f]+\),", run.cudatrace("calls", "--list", "logs-1")[1])


def test_a_report_counts_a_fault_once(run):
    script = "import ctypes, sys\nfor _ in 1, 2: ctypes.CDLL(sys.argv[1]).plugin_run(ctypes.c_long(1 << 42))"
    run.command([sys.executable, "-c", script, run.file("libplugin.so")])
    report = run.cudatrace("report", "logs-1")[1]
    assert "failed from this one cause" in report and " times" not in report
