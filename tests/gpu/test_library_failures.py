"""On a GPU, mistakes in the use of NVIDIA's real libraries are told by their cause and line."""

import re
import subprocess
from pathlib import Path

import pytest
from gpu_needs import PYTHON, needs_gpu, require_packages
from gpu_runs import has_marked_line, run
from gpu_turn import gpu_turn
from nvcc import compile_program

pytestmark = needs_gpu

SOURCE = Path(__file__).with_name("faulty") / "library_misuse.cu"
REFUSALS = {
    "leading_dimension": "cublasSgemm failed with CUBLAS_STATUS_INVALID_VALUE: lda is 8, .* k=32",
    "batches": "batchCount is -1",
    "no_handle": "handle is null",
    "gemm_ex": "lda is 7, but must be a multiple of 4",
    "lt": "ld of Adesc is 8, but must be at least its 16 rows",
    "empty_transform": "CUFFT_INVALID_SIZE: nx is 0",
    "odd_count": "n is 7",
    "solver": "lda is 8, but must be at least m=16",
    "sparse": "ld of the matrix is 4",
    "tensor": "CUDNN_STATUS_BAD_PARAM: c is -3",
    "rank": "rank is 2, but must be below nranks=2",
}
# Each has the finding's id, its words, and the mark of a line that it must relate.
CAUSES = {
    "pointer_mode": ("gpu-fault", "alpha and beta are in host memory, but the pointer mode", "mode"),
    "scalar_on_gpu": ("host-crash", "alpha is in GPU memory, but the pointer mode", "allocation"),
    "host_matrix": ("gpu-fault", "cublasSgemm .* B (points to ordinary host|is in no allocation)", None),
    "short_matrix": ("gpu-fault", "C spans .* ldc=40960", "allocation"),
    "misaligned_vector": ("gpu-fault", "cublasDscal .* x is 0x.* multiple of 8", None),
    "embedding_as_cublas": ("gpu-fault", "look_up failed the assertion", None),
    "hidden_by_cublas": ("out-of-memory", "cublasCreate failed with .* because .* could not get", "holder"),
    "hidden_by_cudnn": ("out-of-memory", "cudnnCreate failed with .* because .* could not get", "holder"),
    "hidden_by_nccl": ("out-of-memory", "ncclCommInitRank failed with .* because .* could not get", "holder"),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """cuDNN and NCCL are no part of the toolkit, so they come from the wheels that PyTorch installs."""
    require_packages("torch")
    probe = "import nvidia.cudnn as a, nvidia.nccl as b; print(*a.__path__, *b.__path__, sep=chr(10))"
    flags = [
        "-g",
        "-arch=native",
        "-lcublas",
        "-lcublasLt",
        "-lcufft",
        "-lcurand",
        "-lcusolver",
        "-lcusparse",
    ]
    for folder in subprocess.check_output([PYTHON, "-c", probe], text=True).splitlines():
        flags += [f"-I{folder}/include", f"-L{folder}/lib", "-Xlinker", f"-rpath={folder}/lib"]
    made = tmp_path_factory.mktemp("built") / "misuse"
    return compile_program(SOURCE, made, *flags, "-l:libcudnn.so.9", "-l:libnccl.so.2")


@pytest.fixture
def trace(build, tmp_path):
    def trace_command(*command):
        with gpu_turn():
            result = run(command, tmp_path / "traced", build / "lib/libcudatrace.so")
        print(result.stderr[:12000])
        return result

    return trace_command


def test_refused_arguments(trace, program, tmp_path):
    result = trace(program, "refusals")
    assert result.stdout == run([program, "refusals"], tmp_path / "plain").stdout
    assert [each["id"] for each in result.standing_alarms] == ["library-error"] * len(REFUSALS)
    for mark, pattern in REFUSALS.items():
        (finding,) = (each for each in result.alarms if has_marked_line(each["stack"], SOURCE, f"// {mark}"))
        assert re.search(pattern, finding["summary"])


@pytest.mark.parametrize("mistake", CAUSES)
def test_one_cause(mistake, trace, program):
    finding_id, pattern, related = CAUSES[mistake]
    (finding,) = trace(program, mistake).alarms
    assert finding["id"] == finding_id and re.search(pattern, finding["summary"])
    assert has_marked_line(finding["stack"], SOURCE, f"// {mistake}")
    if related:
        assert any(has_marked_line(each["stack"], SOURCE, f"// {related}") for each in finding["related"])


def test_cache_of_pytorch_leaves_cublas_no_room(trace):
    require_packages("torch")
    source = SOURCE.with_name("torch_product.py")
    result = trace(PYTHON, source)
    (finding,) = result.standing_alarms
    assert finding["id"] == "out-of-memory" and finding["summary"].startswith("cublasCreate failed")
    assert has_marked_line(finding["stack"], source)
