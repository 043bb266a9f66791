"""A short, seeded run of the fuzz target, starting from what the real nvcc writes."""

import shutil
import subprocess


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
    # clang 14's sanitizers may crash at start-up under the wide address randomisation of newer kernels.
    fuzzer = ["setarch", "--addr-no-randomize", build / "tests/inspect/fuzz_readers"]
    result = subprocess.run(
        [*fuzzer, "-seed=1", "-runs=5000", "-timeout=20", corpus],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    assert "Done 5000 runs" in result.stderr
