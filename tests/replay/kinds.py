"""A snapshot for each kernel of faults.cu. One of its 256 threads, number 9 of block 3, gets a bad index."""

from pathlib import Path

from snapshot_files import BASE, MIB, launch, mapping, words, write

SOURCE = Path(__file__).with_name("faults.cu")
WILD = 1 << 34
# The kernel, its bad index, its error, and the marks of its lines, innermost first.
KINDS = {
    "inlined": ("gather", WILD, 700, ["LOOK_UP", "GATHER"]),
    "called": ("far_gather", WILD, 700, ["FAR_LOOK_UP", "FAR_GATHER"]),
    "store": ("scatter", WILD, 700, ["SCATTER"]),
    "misaligned": ("scatter", 3, 716, ["SCATTER"]),
    "shared": ("through_shared", 1 << 20, 700, ["THROUGH_SHARED"]),
    "assertion": ("asserting", WILD, 710, ["ASSERTING"]),
    "trap": ("trapping", WILD, 719, ["TRAPPING"]),
}


def lines_of(kind):
    lines = SOURCE.read_text().splitlines()
    return [next(n for n, text in enumerate(lines, 1) if text.endswith(f"// {m}")) for m in KINDS[kind][3]]


def write_kind(folder, kind, cubin, base=BASE, **changes):
    kernel, bad, error, _ = KINDS[kind]
    indices = [8] * 256
    indices[3 * 64 + 9] = bad
    shape = {"grid": [4, 1, 1], "block": [64, 1, 1], "shared_bytes": 4096}
    launches = [launch(kernel, base, base + 4096, base + MIB, **shape, **changes)]
    memory = {base + 4096: words(*indices)}
    return write(
        folder, launches, memory=memory, cubin=cubin, mappings=[mapping(base)], fault={"error": error}
    )
