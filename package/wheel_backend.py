"""Usage: wheel_backend.py TREE FOLDER

Packs an installed tree as a wheel. This is also the build backend that pip calls.

The wheel holds the tree as data, so pip puts bin/, lib/ and libexec/ straight into the environment. The
command is then the native program, which works with any Python and passes signals on untouched.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from binaries import glibc_minor

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(r"project\(cudatrace VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
NAME = f"cudatrace-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.1
Name: cudatrace
Version: {VERSION}
Summary: Finds the cause of CUDA errors in unmodified programs
Author: the cudatrace authors
License: MIT; see NOTICES.md for the bundled libraries
Classifier: Environment :: GPU :: NVIDIA CUDA
Classifier: Operating System :: POSIX :: Linux
Classifier: Topic :: Software Development :: Debuggers
Description-Content-Type: text/markdown

Run `cudatrace run -- python train.py`, and read or attach the report whose path it prints.
"""


def pack(tree: Path, folder: Path) -> str:
    tag = f"py3-none-manylinux_2_{glibc_minor(tree)}_{platform.machine()}"
    with tempfile.TemporaryDirectory() as contents:
        shutil.copytree(tree, Path(contents, f"{NAME}.data/data"))
        information = Path(contents, prepare_metadata_for_build_wheel(contents))
        (information / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: cudatrace\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
        for notice in ("LICENSE", "NOTICES.md"):
            shutil.copy(ROOT / notice, information)
        subprocess.run([sys.executable, "-m", "wheel", "pack", contents, "--dest-dir", folder], check=True)
    return f"{NAME}-{tag}.whl"


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    """Without this hook, pip would compile everything before it says that it is building."""
    folder = Path(metadata_directory, f"{NAME}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_text(METADATA)
    return folder.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip isolates the build through these, which would also hide the project's own environment from its pip.
    isolation = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in isolation}
    subprocess.run([ROOT / "scripts/build"], env=environment, check=True)
    with tempfile.TemporaryDirectory() as tree:
        subprocess.run(["cmake", "--install", ROOT / "build", "--strip", "--prefix", tree], check=True)
        return pack(Path(tree), Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    contents = [f"--prefix={NAME}/", f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}", "HEAD"]
    subprocess.run(["git", "archive", f"--output={archive}", *contents], cwd=ROOT, check=True)
    return archive.name


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
