"""A short, seeded run of the fuzz target for the reader of snapshots."""

from pathlib import Path

from fuzzing import assert_survives
from snapshot_files import BASE, MIB, launch, mapping, words, write

STORED = Path(__file__).with_name("recorded") / "format-1"
FRAME_HEAD, FRAME_TAIL = 9, 3


def test_the_reader_survives_fuzzing(build, tmp_path):
    made = write(
        tmp_path / "made",
        [launch("store", BASE, 1, attributes=[{"id": 4, "value": [1] * 8}])],
        memory={BASE + 2 * MIB - 8: words(1, 2), BASE + 100 * MIB: words(3)},
        variables=[("scale", BASE - MIB, words(4))],
        mappings=[mapping(), mapping(BASE + 2 * MIB, 100, "host"), mapping(BASE + 100 * MIB, 4096, "host")],
        fault={"address": BASE + 64 * MIB},
        omissions=[{"kind": "other", "text": "more", "address": 0, "bytes": 1}],
    )
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for folder in (made, STORED):
        files = [(folder / f"{name}.zst").read_bytes() for name in ("manifest", "code", "memory")]
        if folder == made:
            files[0] = files[0][FRAME_HEAD:-FRAME_TAIL]
        (corpus / folder.name).write_bytes(b"\n--\n".join(files))
    assert_survives(build / "tests/replay/fuzz_snapshot", corpus, runs=2000)
