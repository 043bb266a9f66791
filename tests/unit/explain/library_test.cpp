// The rules of NVIDIA's libraries, on calls that are written out as text.
#include <gmock/gmock.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/library_operands.h"
#include "explain/library_rules.h"

namespace cudatrace::explain {
namespace {

using testing::HasSubstr;
using testing::Not;

// Each argument is name=number, name=number:text or name=number:type*.
LibraryCall call_of(std::string library, std::string name, std::string_view arguments,
                    std::string status = "INVALID_VALUE") {
  LibraryCall call{.library = std::move(library), .name = std::move(name), .status = std::move(status)};
  for (const std::string& each : split(arguments, " ")) {
    const std::vector<std::string> parts = split(each, "=:");
    const bool pointer = parts.back().ends_with('*');
    call.arguments.push_back({parts[0], pointer ? parts.back() : "int", pointer ? parts[1] : parts.back(),
                              std::stoll(parts[1]), parts[0] == "handle"});
  }
  return call;
}

std::string broken(const LibraryCall& call) { return broken_rule(call).value_or(BrokenRule{}).what; }
std::string in_blas(std::string name, std::string_view arguments) {
  return broken(call_of("cuBLAS", std::move(name), arguments));
}

TEST(LibraryRules, EachRoutineHasItsOwnLeadingDimensions) {
  const std::string matrices = " m=8 n=16 k=32 A=64:float* B=64:float* C=64:float* ";
  const auto least = [&](const char* name, const std::string& choices, const std::string& leading) {
    return in_blas(name, choices + matrices + leading);
  };
  EXPECT_EQ(least("cublasSgemm", "transa=0 transb=1", "lda=8 ldb=16 ldc=8"), "");
  EXPECT_THAT(least("cublasSgemm", "transa=0 transb=0", "lda=8 ldb=16 ldc=8"),
              HasSubstr("ldb is 16, but must be at least k=32"));
  EXPECT_THAT(least("cublasGemmStridedBatchedEx", "transa=1 transb=1", "lda=32 ldb=16 ldc=7"),
              HasSubstr("m=8, the rows of C"));
  EXPECT_THAT(least("cublasSgeam", "transa=1 transb=0", "lda=8 ldb=8 ldc=8"),
              HasSubstr("lda is 8, but must be at least n=16"));
  EXPECT_EQ(least("cublasStrsm", "side=0 trans=1", "lda=8 ldb=8"), "");
  EXPECT_THAT(least("cublasStrsm", "side=1 trans=0", "lda=8 ldb=8"), HasSubstr("n=16"));
  EXPECT_THAT(least("cublasCherk", "trans=2", "lda=16 ldc=16"), HasSubstr("k=32"));
  EXPECT_EQ(least("cublasSgemv", "trans=1", "lda=8"), "");
  EXPECT_EQ(least("cublasSgbmv", "trans=0", "lda=3"), "") << "a band is stored by diagonals";
  EXPECT_THAT(in_blas("cublasSgetrfBatched", "n=4 A=64:float** lda=3"), HasSubstr("n=4"));
}

TEST(LibraryRules, AnEmptyMatrixNeedsALeadingDimensionToo) {
  EXPECT_THAT(in_blas("cublasSgemv", "trans=0 m=0 n=4 A=64:float* lda=0"),
              HasSubstr("at least 1 even for an empty"));
}

TEST(LibraryRules, OnlyRoutinesWithAMatrixForbidAnIncrementOfZero) {
  EXPECT_EQ(in_blas("cublasSgemv", "trans=0 m=4 n=4 A=64:float* lda=4 x=64:float* incx=0"), "incx is 0");
  EXPECT_EQ(in_blas("cublasSaxpy", "n=4 x=64:float* incx=0"), "");
}

TEST(LibraryRules, SizesAndCounts) {
  EXPECT_EQ(in_blas("cublasSgemmBatched", "m=0 batchCount=-1"), "batchCount is -1, but must be at least 0");
  EXPECT_EQ(broken(call_of("cuFFT", "cufftPlan1d", "nx=256 batch=0")), "batch is 0, but must be at least 1");
  EXPECT_THAT(broken(call_of("cuFFT", "cufftPlanMany", "rank=4 batch=1")), HasSubstr("at most 3"));
  EXPECT_THAT(broken(call_of("NCCL", "ncclCommInitRank", "nranks=2 rank=2")), HasSubstr("below nranks=2"));
  EXPECT_THAT(broken(call_of("cuSOLVER", "cusolverDnSgesvd", "m=2 n=3")), HasSubstr("at least n=3"));
  EXPECT_THAT(broken_rule(call_of("cuBLAS", "cublasSgemm", "m=-2147483648")).value_or(BrokenRule{}).hint,
              HasSubstr("negative in an int"));
}

TEST(LibraryRules, PointersAndTheirAlignment) {
  EXPECT_EQ(in_blas("cublasSscal", "handle=0 n=-1"), "handle is null");
  EXPECT_EQ(in_blas("cublasSscal", "handle=8 alpha=0:float*"), "alpha is null");
  EXPECT_THAT(in_blas("cublasSetWorkspace", "workspace=128:void*"), HasSubstr("multiple of 256"));
  EXPECT_THAT(in_blas("cublasGemmEx", "A=66:void* Atype=4:CUDA_C_32F"), HasSubstr("multiple of 8"));
  EXPECT_THAT(broken(call_of("cuFFT", "cufftExecR2C", "idata=68:cufftReal*")), HasSubstr("multiple of 8"));
  EXPECT_THAT(broken(call_of("cuBLAS", "cublasGemmEx", "Atype=3:CUDA_R_8I lda=7", "NOT_SUPPORTED")),
              HasSubstr("multiple of 4"));
}

TEST(LibraryRules, AnExtentCoversTheWholeBatch) {
  const LibraryCall call =
      call_of("cuBLAS", "cublasDgemmStridedBatched", "m=3 n=2 C=64:double* ldc=4 strideC=100 batchCount=3");
  EXPECT_EQ(extent_of(call, operands_of(call).at(0)), (200 + 4 + 3) * sizeof(double));
}

Failure failure_of(LibraryCall call) {
  Failure failure{.code = -9, .site = {StackId::none, "app.cu:7"}};
  failure.library = std::move(call);
  return failure;
}

TEST(LibraryError, WithoutEvidenceItNamesTheLibrarysLog) {
  const Cause cause =
      cause_of(failure_of(call_of("cuBLAS", "cublasLtMatmul", "", "CUBLAS_STATUS_INTERNAL_ERROR")));
  EXPECT_EQ(cause.degree, Degree::unknown);
  EXPECT_THAT(cause.fix, testing::AllOf(HasSubstr("app.cu:7"), HasSubstr("CUBLASLT_LOG_LEVEL=1")));
}

TEST(LibraryError, AnInnerFailureThatMayBeUnrelatedIsOnlyProbable) {
  Failure failure = failure_of(call_of("cuFFT", "cufftExecC2C", "", "CUFFT_EXEC_FAILED"));
  failure.inner = {{.call = {.name = "cuEventRecord", .code = 400, .error = "CUDA_ERROR_INVALID_HANDLE"},
                    .code = 400,
                    .described = "cuEventRecord"}};
  const Finding finding = explain(std::get<Failure>(parse_evidence(serialise(failure))));
  EXPECT_EQ(finding.id, FindingId::library_error);
  EXPECT_THAT(finding.summary, HasSubstr("CUFFT_EXEC_FAILED, probably because cuEventRecord failed"));
}

TEST(LibraryError, ALogsSourceLinesAreLeftOutAndItsQuotesCannotEndOurs) {
  LibraryCall call = call_of("NVRTC", "nvrtcCompileProgram", "", "NVRTC_ERROR_COMPILATION");
  call.compiles = true;
  call.says =
      "a.cu(1): warning #177-D: unused\r\n\na.cu(2): error: identifier \"f\" is undefined\n  f(\"error: "
      "secret\");\n  ^\n";
  const Cause cause = cause_of(failure_of(call));
  EXPECT_THAT(cause.summary, testing::EndsWith("\"a.cu(2): error: identifier 'f' is undefined\""));
  for (const Detail& row : cause.rows) EXPECT_THAT(row.text, Not(HasSubstr("secret")));
}

}  // namespace
}  // namespace cudatrace::explain
