import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "e2e"))
pytest.register_assert_rewrite("e2e_harness")


@pytest.fixture
def runner(build, tmp_path):
    from e2e_harness import Runner

    return Runner(build, tmp_path)


@pytest.fixture(params=["oldest", "newest"])
def pytorch(request):
    """The interpreter that has each of the wheels which scripts/setup --tests installs."""
    environment = HERE.parents[1] / f".deps/pytorch-{request.param}"
    if not (environment / "installed.txt").exists() or not list(environment.glob("lib/*/*/torch")):
        pytest.skip(f"the {request.param} PyTorch is not installed")
    return environment / "bin/python"


@pytest.fixture
def run_torch(runner, pytorch):
    """run_torch(FILE, ARGUMENT..., VARIABLE=VALUE...) runs a file of programs/ plainly and traced."""
    from e2e_harness import ON_GPU, SANITIZER

    if SANITIZER:
        pytest.skip("PyTorch is not built with the sanitizer")

    def run(program, *arguments, **settings):
        if not ON_GPU:
            settings["SIMULATED_CUDA"] = runner.build / "sim"
        # The wheels are installed without bytecode, and compiling it takes most of a run's time.
        settings.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=runner.build / "pycache")
        command = [pytorch, "-Wignore", HERE / "programs" / program, *arguments]
        return runner.command(command, OMP_NUM_THREADS=1, **settings)

    return run
