import pytest


@pytest.fixture
def shell(build, tmp_path):
    from report_harness import Shell

    return Shell(build, tmp_path)
