"""Runs a libFuzzer target."""

import subprocess


def assert_survives(target, corpus, runs):
    """A seeded run. What the fuzzer finds lands beside the corpus."""
    # clang 14's sanitizers may crash at start-up under the wide address randomisation of newer kernels.
    fuzzer = ["setarch", "--addr-no-randomize", target]
    result = subprocess.run(
        [*fuzzer, "-seed=1", f"-runs={runs}", "-timeout=20", corpus],
        cwd=corpus.parent,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    assert f"Done {runs} runs" in result.stderr
