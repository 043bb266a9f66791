"""Python processes that outlive their errors, and whose code has no file."""

import json
import re
import sys

import pytest
from e2e_harness import read_log, sim_only, unsanitized

pytestmark = [sim_only, unsanitized]

FAULT = "far = ctypes.c_long(1 << 42)\nplugin.plugin_launch(far)\n"
REFUSAL = "device = 63\nplugin.plugin_set_device(device)\n"
WAIT = "assert plugin.cudaDeviceSynchronize() == 0\n"

CELLS = """
import ctypes, linecache, sys
plugin = getattr(ctypes, sys.argv[2])(sys.argv[1])
def cell(number, source):
    file = f"/tmp/ipykernel_1/{number}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    exec(compile(source, file, "exec"))
"""


def own_python_frame(finding):
    return next(each for each in finding["stack"] if each.get("own"))


@pytest.fixture
def plugin(run):
    """As an installed package, so that the user's own frame is in Python."""
    installed = run.folder / "site-packages/toy/libplugin.so"
    installed.parent.mkdir(parents=True)
    installed.write_bytes(run.file("libplugin.so").read_bytes())
    return installed


@pytest.fixture
def kernel(run, plugin):
    """Runs cells in a real ipykernel, and gives what each shows on its stderr, and the log."""
    manager_module = pytest.importorskip("jupyter_client.manager")

    def run_cells(cells, *flags):
        spec = run.folder / "kernels/traced"
        spec.mkdir(parents=True)
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", *flags]
        (spec / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "traced"}))
        settings = {"CUDATRACE_JSON": run.folder / "log.jsonl", "IPYTHONDIR": run.folder / "ipython"}
        environment = run.environment(settings, [run.library])
        environment.pop("PYTEST_CURRENT_TEST", None)  # ipykernel would not watch descriptor 2
        manager = manager_module.KernelManager(kernel_name="traced")
        manager.kernel_spec_manager.kernel_dirs = [str(spec.parent)]
        manager.start_kernel(env=environment)
        client = manager.client()
        client.start_channels()
        shown = []
        try:
            client.wait_for_ready(timeout=120)
            for cell in [f"import ctypes\nplugin = ctypes.CDLL({str(plugin)!r})\n", *cells]:
                messages = []
                client.execute_interactive(cell, output_hook=messages.append, timeout=120)
                streams = [each["content"] for each in messages if each["msg_type"] == "stream"]
                shown.append("".join(each["text"] for each in streams if each["name"] == "stderr"))
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
        return shown[1:], read_log(run.folder / "log.jsonl")

    return run_cells


@pytest.mark.parametrize("watches", [True, False], ids=["jupyter", "descriptor-not-watched"])
def test_a_kernel_shows_the_finding_once_in_the_cell(kernel, watches):
    shown, log = kernel([FAULT + WAIT, "alive = True"], f"--IPKernelApp.capture_fd_output={watches}")
    assert shown[0].count("error gpu-fault") == 1 and shown[1] == ""
    assert re.search(r"> Cell In\[2\]:2 in <module> +plugin.plugin_launch\(far\)", shown[0])
    (finding,) = [each for each in log if each.get("id") == "gpu-fault"]
    assert own_python_frame(finding)["file"] == "Cell In[2]"


@pytest.mark.parametrize("loader", ["CDLL", "PyDLL"], ids=["gil-released", "gil-held"])
def test_source_comes_from_linecache(run, plugin, loader):
    result = run.command([sys.executable, "-c", f"{CELLS}cell(7, {REFUSAL!r})", plugin, loader])
    frame = own_python_frame(result.only("bad-device"))
    assert (frame["line"], frame["source"]) == (2, "plugin.plugin_set_device(device)")


def test_a_gil_that_stays_taken_costs_only_the_source(run, plugin):
    # The main thread keeps the GIL until the worker's call has returned, and with it the report.
    script = f"""{CELLS}
import os, threading
holder = ctypes.PyDLL(sys.argv[3])
worker = threading.Thread(target=cell, args=(7, "ctypes.CDLL(sys.argv[3]).fail_when_held()"))
worker.start()
while not holder.is_inside(): pass
holder.hold()
worker.join()
"""
    holder = run.compile_library(
        "site-packages/libholder.so",
        """static volatile int inside, held, done;
        int is_inside() { return inside; }
        void hold() { held = 1; while (!done) usleep(1000); }
        void fail_when_held() { inside = 1; while (!held) usleep(1000); cudaSetDevice(63); done = 1; }""",
    )
    frame = own_python_frame(
        run.command([sys.executable, "-c", script, plugin, "CDLL", holder]).only("bad-device")
    )
    assert frame["file"].endswith("7.py") and "source" not in frame


def test_the_report_has_the_packages_on_the_failing_stack(run, plugin):
    packages = plugin.parent.parent
    for name, version, body in [("models", "4.2", "plugin.plugin_set_device(63)"), ("idle", "1.0", "pass")]:
        (packages / name).mkdir()
        (packages / name / "__init__.py").write_text(f"def fit(plugin): {body}\n")
        (packages / f"{name}-{version}.dist-info").mkdir()
        (packages / f"{name}-{version}.dist-info/RECORD").write_text(f"{name}/__init__.py,,\n")
        (packages / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    script = f"{CELLS}import idle, models\nmodels.fit(plugin)"
    result = run.command([sys.executable, "-c", script, plugin, "CDLL"], PYTHONPATH=packages)
    assert [(each["name"], each["version"]) for each in result.records("package")] == [("models", "4.2")]
    assert "models 4.2" in run.cudatrace("report", "logs-1")[1]
