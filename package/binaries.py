"""Usage: binaries.py TREE

Prints the oldest glibc that an installed tree runs on. Fails if it needs anything else.
"""

import re
import subprocess
import sys
from pathlib import Path

OLDEST_GLIBC_MINOR = 28
GLIBC_FILES = re.compile(r"(libc|libm|libdl|libpthread|librt|ld-linux-x86-64)\.so\.\d")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def glibc_minor(tree: Path) -> int:
    """The N of the oldest glibc 2.N that has all that the tree's binaries need."""
    minors = [OLDEST_GLIBC_MINOR]
    for path in (path for path in tree.rglob("*") if path.is_file() and is_elf(path)):
        headers = subprocess.check_output(["objdump", "--private-headers", path], text=True)
        for tag, value in re.findall(r"^\s+(NEEDED|RPATH|RUNPATH)\s+(\S+)", headers, re.MULTILINE):
            if not GLIBC_FILES.fullmatch(value):
                sys.exit(f"{path.relative_to(tree)} would not run on other machines: it has {tag} {value}")
        minors += [int(minor) for minor in re.findall(r"\bGLIBC_2\.(\d+)", headers)]
    return max(minors)


if __name__ == "__main__":
    print(f"2.{glibc_minor(Path(sys.argv[1]))}")
