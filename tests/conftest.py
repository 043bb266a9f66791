"""What all Python tests share: where the build is, and the exit code that ctest reads as skipped."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build():
    """The build tree, with bin/cudatrace and lib/libcudatrace.so."""
    return Path(os.environ.get("CUDATRACE_BUILD", ROOT / "build")).resolve()


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and reporter.stats.get("skipped") and not reporter.stats.get("passed"):
        session.exitstatus = 77
