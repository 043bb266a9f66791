"""Packs the build under test, which compiles nothing, and uses each package as a user would."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def packages(build, tmp_path_factory):
    if "CUDATRACE_SANITIZE:STRING=\n" not in (build / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized build needs the sanitizer's library")
    folder = tmp_path_factory.mktemp("packages")
    run(ROOT / "package/pack", build, folder)
    return {path.suffix: path for path in folder.iterdir()}


def check_installed(prefix, command=None):
    library = prefix / "lib/libcudatrace.so"
    assert run(command or prefix / "bin/cudatrace", "path", cwd="/") == f"{library}\n"
    assert "libcudatrace.so" in run("cat", "/proc/self/maps", env=os.environ | {"LD_PRELOAD": str(library)})
    assert run(prefix / "libexec/cudatrace/symbolize", input="0\t\tlines\t/none\n") == "\n"
    documents = prefix / "share/doc/cudatrace"
    assert "the cudatrace authors" in (documents / "LICENSE").read_text()
    assert "elfutils" in (documents / "NOTICES.md").read_text()
    assert {"LGPL-3", "GPL-3", "libdw", "libunwind", "fmtlib"} <= {
        p.stem for p in documents.glob("licenses/*")
    }


def test_wheel(packages, tmp_path):
    environment = tmp_path / "env"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run(*pip, "install", "--no-index", packages[".whl"])
    check_installed(environment)
    run(*pip, "uninstall", "-y", "cudatrace")
    assert not [path for path in environment.rglob("*cudatrace*") if path.is_file()]


def test_tarball_through_a_link(packages, tmp_path):
    with tarfile.open(packages[".gz"]) as archive:
        (top,) = {name.split("/")[0] for name in archive.getnames()}
    run("tar", "-xf", packages[".gz"], "-C", tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / top / "bin/cudatrace")
    check_installed(tmp_path / top, tmp_path / "link")


def test_deb(packages, tmp_path):
    run("dpkg-deb", "--extract", packages[".deb"], tmp_path)
    check_installed(tmp_path / "usr")


def test_packages_name_the_glibc_that_they_need(packages, build):
    binaries = [build / "bin/cudatrace", build / "lib/libcudatrace.so", build / "libexec/cudatrace/symbolize"]
    words = run("readelf", "--version-info", *binaries).split()
    minor = max(28, *(int(word.split(".")[1]) for word in words if word.startswith("GLIBC_2.")))
    assert f"-py3-none-manylinux_2_{minor}_" in packages[".whl"].name
    assert run("dpkg-deb", "--field", packages[".deb"], "Depends") == f"libc6 (>= 2.{minor})\n"


def test_a_binary_that_needs_more_than_glibc_is_refused(tmp_path):
    run("g++", "-xc++", "-", "-o", tmp_path / "program", input="int main() { throw 1; }")
    done = subprocess.run(
        [sys.executable, ROOT / "package/binaries.py", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "program would not run on other machines: it has NEEDED libstdc++" in done.stderr
