// Programs that are linked to the stand-ins for NVIDIA's libraries.
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>

#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <curand.h>
#include <cusparse.h>
#include <dlfcn.h>
#include <nccl.h>
#include <sys/mman.h>

#include "scenario.h"

namespace {

constexpr auto N = CUBLAS_OP_N;
constexpr auto T = CUBLAS_OP_T;
const float kOne = 1;

cublasHandle_t blas() {
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  return handle;
}

float* floats(std::size_t count = 4096) {
  CUdeviceptr memory = 0;
  cuMemAlloc(&memory, count * sizeof(float));
  return reinterpret_cast<float*>(memory);
}

cublasStatus_t multiply(cublasHandle_t handle, const float* a, const float* b, float* c, int columns = 8) {
  return cublasSgemm(handle, N, N, 8, columns, 8, &kOne, a, 8, b, 8, &kOne, c, 8);
}

cublasStatus_t multiply_as(cublasHandle_t handle, float* x, cudaDataType type,
                           int algorithm = CUBLAS_GEMM_DEFAULT) {
  return cublasGemmEx(handle, N, N, 8, 8, 8, &kOne, x, type, 8, x, type, 8, &kOne, x, type, 8,
                      CUBLAS_COMPUTE_32F, static_cast<cublasGemmAlgo_t>(algorithm));
}

// cudnn.h's descriptors are opaque, and the stand-in never looks into one.
template <typename Handle>
Handle made_up() {
  static long storage[64];
  return reinterpret_cast<Handle>(storage);
}

void show_cudnn_error(std::size_t size = 64) {
  char message[64] = "untouched";
  cudnnGetLastErrorString(message, size);
  std::printf("cuDNN: %s\n", message);
}

// Programs keep functions in tables.
decltype(&cublasGetProperty) volatile in_table = cublasGetProperty;

}  // namespace

SCENARIO(leading_dimension) {
  cublasHandle_t handle = blas();
  float* x = floats();
  errno = EDOM;
  SHOW(cublasSgemm(handle, T, N, 8, 16, 32, &kOne, x, 8, x, 32, &kOne, x, 8));  // CAUSE
  SHOW(errno);
}

SCENARIO(sets_its_own_options) {
  setenv("CUDATRACE_TRACE", "1", 1);
  blas();
}

SCENARIO(later_call_fails) {
  cublasHandle_t handle = blas();
  float* x = floats();
  for (int lda = 8; lda > 5; --lda)
    SHOW(cublasSgemm(handle, N, N, 8, 8, 8, &kOne, x, lda, x, 8, &kOne, x, 8));  // CAUSE
}

SCENARIO(corrected_and_retried) {
  cublasHandle_t handle = blas();
  float* x = floats();
  SHOW(cublasSgemm(handle, N, N, 8, 8, 8, &kOne, x, 4, x, 8, &kOne, x, 8));
  SHOW(multiply(handle, x, x, x));
}

SCENARIO(unsupported_type_falls_back) {
  cublasHandle_t handle = blas();
  float* x = floats();
  SHOW(multiply_as(handle, x, CUDA_R_16BF));
  SHOW(multiply(handle, x, x, x));
}

SCENARIO(unsupported_type_is_ignored) {
  cublasHandle_t handle = blas();
  float* x = floats();
  SHOW(multiply_as(handle, x, CUDA_R_16BF));  // CAUSE
  SHOW(multiply(handle, x + 64, x + 128, x));
}

SCENARIO(searches) {
  cublasHandle_t handle = blas();
  float* x = floats();
  int found = 0;
  SHOW(cudnnFindConvolutionForwardAlgorithm({}, {}, {}, {}, {}, 2, &found, nullptr));
  for (int engine = 0; engine < 3; ++engine) SHOW(cudnnBackendFinalize(made_up<cudnnBackendDescriptor_t>()));
  ncclResult_t status = ncclInProgress;
  SHOW(ncclGroupEnd());
  SHOW(ncclCommGetAsyncError(reinterpret_cast<ncclComm_t>(&status), &status));
  for (int algorithm = 0; algorithm < 6; ++algorithm) SHOW(multiply_as(handle, x, CUDA_R_32F, algorithm));
}

SCENARIO(gives_up_after_a_probe) {
  SHOW(cudnnBackendFinalize(made_up<cudnnBackendDescriptor_t>()));  // CAUSE
  show_cudnn_error();
  std::exit(1);
}

SCENARIO(last_error_of_cudnn) {
  const int sizes[] = {1, 0, 8, 8};
  const auto tensor = made_up<cudnnTensorDescriptor_t>();
  const auto* wild = reinterpret_cast<const int*>(64);
  for (const int size : {64, 5, 0, -1}) {
    SHOW(cudnnSetTensorNdDescriptor(tensor, CUDNN_DATA_HALF, 4, sizes, wild));  // CAUSE
    if (size < 0) cudnnBackendFinalize(tensor);
    show_cudnn_error(size < 0 ? 64 : size);
    show_cudnn_error();
  }
}

SCENARIO(values_pass) {
  ncclUniqueId id;
  std::memset(&id, 7, sizeof id);
  id.internal[sizeof id - 1] = 9;
  int last = 42;
  for (int round = 0; round < 2; ++round) {
    SHOW(ncclCommInitRank(nullptr, 4, id, 3));
    SHOW(cusparseZnnz_compress({}, 0, {}, nullptr, nullptr, nullptr, &last, {1.5, -2.5}));
    SHOW(curandGenerateNormal(made_up<curandGenerator_t>(), nullptr, 6 + round, 0.25F, 4.5F));  // CAUSE
  }
}

SCENARIO(addresses_of_functions) {
  void* found = dlsym(RTLD_DEFAULT, "cublasGetProperty");
  SHOW(found == reinterpret_cast<void*>(cublasGetProperty));
  SHOW(found == reinterpret_cast<void*>(in_table));
  Dl_info info{};
  SHOW(dladdr(found, &info));
  std::printf("%s %s\n", std::strrchr(info.dli_fname, '/'), info.dli_sname);
  int value = 0;
  SHOW(in_table(MINOR_VERSION, &value));  // CAUSE
}

SCENARIO(memory_runs_out_inside) {
  blas();
  std::size_t free = 0;
  std::size_t total = 0;
  cuMemGetInfo(&free, &total);
  floats((free - (8 << 20)) / sizeof(float));  // RELATED
  cublasHandle_t handle = nullptr;
  const std::string_view library = argument();
  if (library == "cublas") SHOW(cublasCreate(&handle));              // CAUSE
  if (library == "cudnn") SHOW(cudnnCreate(nullptr));                // CAUSE
  if (library == "nccl") SHOW(ncclCommInitRank(nullptr, 1, {}, 0));  // CAUSE
}

SCENARIO(peer_is_lost) {
  ncclResult_t lost = ncclRemoteError;
  ncclResult_t status = ncclSuccess;
  for (int poll = 0; poll < 3; ++poll)
    SHOW(ncclCommGetAsyncError(reinterpret_cast<ncclComm_t>(&lost), &status));  // CAUSE
}

SCENARIO(creates_a_handle) {
  cublasHandle_t handle = nullptr;
  SHOW(cublasCreate(&handle));  // CAUSE
  SHOW(multiply(handle, nullptr, nullptr, nullptr));
}

SCENARIO(fault_surfaces_in_a_library) {
  cublasHandle_t handle = blas();
  float* x = floats();
  multiply(handle, x, x, nullptr);  // CAUSE
  sleep_ms(kFaultArrivesMs);
  SHOW(cublasCreate(&handle));
  SHOW(multiply(handle, x, x, x));
}

SCENARIO(pointer_mode) {
  cublasHandle_t handle = blas();
  float* x = floats();
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);  // RELATED
  multiply(handle, x, x, x);                                 // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(pointer_modes_are_set_on_another_thread) {
  cublasHandle_t handle = blas();
  cublasHandle_t other = blas();
  float* x = floats();
  std::thread([&] {
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);  // RELATED
    cublasSetPointerMode(other, CUBLAS_POINTER_MODE_DEVICE);
  }).join();
  multiply(handle, x, x, x);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(scalar_on_the_gpu) {
  cublasHandle_t handle = blas();
  float* x = floats();  // RELATED
  // The host can read a simulated GPU's memory.
  mprotect(x, 4096, PROT_NONE);
  cublasSgemm(handle, N, N, 8, 8, 8, x + 100, x, 8, x, 8, &kOne, x, 8);  // CAUSE
}

SCENARIO(aborts_on_a_status) {
  cublasHandle_t handle = blas();
  if (multiply_as(handle, floats(), CUDA_R_16BF) != CUBLAS_STATUS_SUCCESS) std::abort();  // CAUSE
}

SCENARIO(host_matrix_beside_alpha) {
  alignas(4096) static float on_host[128] = {1};
  cublasHandle_t handle = blas();
  float* x = floats();
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
  cublasSgemm(handle, N, N, 8, 8, 8, on_host, x, 8, on_host + 64, 8, on_host, x, 8);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(freed_matrix) {
  cublasHandle_t handle = blas();
  float* x = floats();
  float* gone = floats(1 << 20);
  cuMemFree(reinterpret_cast<CUdeviceptr>(gone));  // RELATED
  multiply(handle, gone, x, x);                    // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(short_matrix) {
  cublasHandle_t handle = blas();
  float* x = floats(1 << 24);
  float* c = floats(1 << 19);          // RELATED
  multiply(handle, x, x, c, 1 << 20);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(library_call_in_a_graph) {
  cublasHandle_t handle = blas();
  float* x = floats();
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  cublasSetStream(handle, stream);
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  multiply(handle, x, x, nullptr);  // CAUSE
  cuStreamEndCapture(stream, &graph);
  cuGraphInstantiate(&executable, graph, 0);
  cuGraphLaunch(executable, stream);
  SHOW(cuCtxSynchronize());
}
