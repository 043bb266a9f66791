"""A crash on the host names the tensor that it touched."""

from pathlib import Path

from e2e_harness import lines_in, marked_lines, says

SOURCE = Path(__file__).parent / "programs/host_read.py"


def test_host_code_reads_a_cuda_tensor(run_torch):
    finding = run_torch(SOURCE.name).only("host-crash")
    ((name, line),) = marked_lines(SOURCE, "MADE")
    says(finding, rf"GPU memory, 8 bytes into the .*tensor.* made at {name}:{line}\b", r"\.cpu\(\)")
    assert marked_lines(SOURCE, "CAUSE") <= lines_in(finding["stack"])
