"""The program in gpu/rejected, which breaks one rule after another, and the tables beside it."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from nvcc import compile_program

FOLDER = Path(__file__).resolve().parent / "gpu/rejected"


def read_table(name):
    with (FOLDER / name).open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


@dataclass
class Case:
    name: str
    id: str
    # "both" if the driver refuses it, and "shared" if only a cudart that is shared or followed shows it.
    # An error that programs may take as an answer is told at their end, so its case runs "alone".
    runs: str
    says: str  # with the shared runtime; * stands for an address, a place or what depends on the GPU

    def is_said_in(self, text):
        return re.search(".*".join(map(re.escape, self.says.split("*"))), text)


CASES = {row["name"]: Case(**row) for row in read_table("expected.tsv")}


def build_program(program, runtime):
    first, *others = sorted(FOLDER.glob("*.c*"))
    return compile_program(
        first, program, *map(str, others), "-g", "-arch=native", "-cudart", runtime, "-lcuda"
    )


def by_case(text):
    """What follows each name that the program printed."""
    _, *parts = re.split(r"^== (\w+)\n", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2]))
