"""A short, seeded run of the fuzz target, starting from what the real nvcc writes."""

import shutil

from fuzzing import assert_survives


def test_the_readers_survive_fuzzing(build, built, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for name in (
        "shared_runtime",
        "fill.o",
        "libfill.a",
        "zstd.fatbin",
        "lz4.fatbin",
        "family.cubin",
        "fill.ptx",
    ):
        shutil.copy(built(name), corpus)
    assert_survives(build / "tests/inspect/fuzz_readers", corpus, runs=5000)
