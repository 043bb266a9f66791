"""What is known of NVIDIA's libraries beyond their prototypes. Patterns match whole names."""

from __future__ import annotations

HEADERS = ["cublas_v2.h", "cublasLt.h", "cublasXt.h", "cudnn.h", "cufftXt.h", "cusparse.h", "cusolverDn.h",
           "cusolverSp.h", "cusolverRf.h", "curand.h", "nccl.h", "nvrtc.h", "nvJitLink.h"]  # fmt: skip

# The Library enumeration of shim/evidence/library_api.h, by the type of its status.
LIBRARIES = {
    "cublasStatus_t": "cublas",
    "cudnnStatus_t": "cudnn",
    "cufftResult": "cufft",
    "cusparseStatus_t": "cusparse",
    "cusolverStatus_t": "cusolver",
    "curandStatus_t": "curand",
    "ncclResult_t": "nccl",
    "nvrtcResult": "nvrtc",
    "nvJitLinkResult": "nvjitlink",
}

# It has no status, but is wrapped so that it can be given the text that cudatrace took from it.
MORE_PROTOTYPES = "cudnnStatus_t cudnnGetLastErrorString(char* message, size_t max_size);"

# The Duty enumeration of the same header. The first that fits counts.
DUTIES = {
    "probes": r"cublasLtMatmulAlgo(?!GetHeuristic).*|cudnnBackend(Finalize|[GS]etAttribute|CreateDescriptor)"
    r"|cusparse.*_zeroPivot|cusolverSp.*ZeroPivot.*|nvrtcGetPCH.*",
    "searches": r"cublasLtMatmulAlgoGetHeuristic.*|cudnnFind.*|cudnnGet.*(Algorithm.*|WorkspaceSize)"
    r"|cudnnMakeFusedOpsPlan",
    "compiles": r"nvrtcCompileProgram|nvJitLink(Create|Add.*|Complete)",
    "sets_pointer_mode": r"cu(blas|sparse)SetPointerMode.*",
    "destroys_handle": r"cu(blas|sparse)Destroy(_v2)?",
    "gives_last_error": r"cudnnGetLastErrorString",
    "gives_status": r"ncclCommGetAsyncError",
}
