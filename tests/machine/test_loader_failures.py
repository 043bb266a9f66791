"""Clashing libraries, staged with tiny stand-ins and met by the real loader under the preload."""

import json
import os
import subprocess
import sys

import pytest


def make_library(path, soname, source, *flags):
    path.parent.mkdir(exist_ok=True)
    versions = path.parent / "versions.map"
    versions.write_text(f"{soname} {{ global: *; }};")
    linking = f"-Wl,-soname,{soname},--version-script={versions},--enable-new-dtags,--no-as-needed"
    command = ["gcc", "-shared", "-fPIC", linking, "-x", "c", "-", "-x", "none", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    (path.parent / soname).symlink_to(path.name)
    return path.parent / soname


@pytest.fixture
def alarms(build, tmp_path):
    """Loads a library, then starts CUDA on the simulated driver."""

    def run(library, *search_path):
        script = (
            "import ctypes, sys\n"
            "try: ctypes.CDLL(sys.argv[1])\n"
            "except OSError as error: print(error)\n"
            "cudart = ctypes.CDLL('libcudart.so.13')\n"
            "assert cudart.cudaDeviceSynchronize() == 0\n"
        )
        log = tmp_path / "log.jsonl"
        log.unlink(missing_ok=True)
        env = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": ":".join(str(folder) for folder in (*search_path, build / "sim")),
            "LD_PRELOAD": str(build / "lib/libcudatrace.so"),
            "CUDATRACE_JSON": str(log),
        }
        subprocess.run([sys.executable, "-c", script, library], env=env, check=True, timeout=120)
        records = [json.loads(line) for line in log.read_text().splitlines()]
        return [record for record in records if record.get("severity") in ("error", "warning")]

    return run


def test_an_old_nvjitlink_on_the_path_keeps_cusparse_from_loading(alarms, tmp_path):
    pip, old = tmp_path / "pip", tmp_path / "cuda-12.1"
    name = "libnvJitLink.so.12"
    linker = make_library(pip / f"{name}.8.93", name, "void __nvJitLinkComplete_12_8(void) {}")
    make_library(old / f"{name}.1.105", name, "void __nvJitLinkComplete_12_1(void) {}")
    source = "void __nvJitLinkComplete_12_8(void); void cusparseCreate(void) { __nvJitLinkComplete_12_8(); }"
    sparse = make_library(
        pip / "libcusparse.so.12.5.8", "libcusparse.so.12", source, linker, "-Wl,-rpath,$ORIGIN"
    )

    assert alarms(sparse) == []
    (finding,) = alarms(sparse, old)
    assert finding["id"] == "library-conflict"
    assert f"libnvJitLink 12.1.105 from {old} lacks __nvJitLinkComplete_12_8" in finding["summary"]
    assert finding["fix"] == f"So that {linker} is used, remove {old} from LD_LIBRARY_PATH."


def test_cublas_runs_with_another_releases_cublaslt(alarms, tmp_path):
    pip, old = tmp_path / "pip", tmp_path / "cuda-12.4"
    name = "libcublasLt.so.12"
    own = make_library(pip / f"{name}.8.4.1", name, "")
    make_library(old / f"{name}.4.5.8", name, "")
    blas = make_library(pip / "libcublas.so.12.8.4.1", "libcublas.so.12", "", own, "-Wl,-rpath,$ORIGIN")

    assert alarms(blas) == []
    (finding,) = alarms(blas, old)
    assert finding["id"] == "library-conflict"
    assert f"12.8.4.1 from {pip} is running with libcublasLt 12.4.5.8 from {old}" in finding["summary"]
    assert f"remove {old} from LD_LIBRARY_PATH" in finding["fix"]
