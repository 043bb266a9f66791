import pytest
import snapshot_files


@pytest.fixture
def replay(build, tmp_path):
    """Runs the command on the simulator, and requires it to leave no temporary file."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()

    def run(*arguments, **variables):
        variables = {"LD_LIBRARY_PATH": build / "sim", "TMPDIR": scratch, **variables}
        result = snapshot_files.replay(build, *arguments, **variables)
        print(result.stdout)
        assert list(scratch.iterdir()) == []
        return result

    return run
