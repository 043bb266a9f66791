// A few functions of each of NVIDIA's libraries, on the simulated driver. They refuse what the real ones do.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <curand.h>
#include <cusparse.h>
#include <nccl.h>
#include <pthread.h>

extern "C" int stand_in_release;

struct cublasContext {
  cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST;
  CUstream stream = nullptr;
  CUfunction store = nullptr;
};

namespace {

constexpr char kStore[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    ".visible .entry store(.param .u64 out, .param .u64 offset) { ret; }\n";

thread_local char cudnn_error[64];
const char* nccl_error = "";

bool reserve(std::size_t bytes = 64 << 20) {
  CUcontext context = nullptr;
  CUdeviceptr memory = 0;
  return cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
         cuCtxSetCurrent(context) == CUDA_SUCCESS && cuMemAlloc(&memory, bytes) == CUDA_SUCCESS;
}

bool touch(cublasHandle_t handle, const void* array, long index) {
  void* arguments[] = {&array, &index};
  return cuLaunchKernel(handle->store, 1, 1, 1, 1, 1, 1, 0, handle->stream, arguments, nullptr) ==
         CUDA_SUCCESS;
}

cudnnStatus_t refuse(cudnnStatus_t status, const char* why) {
  std::snprintf(cudnn_error, sizeof cudnn_error, "%s", why);
  return status;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static cublasContext contexts[4];
  static int count = 0;
  CUmodule module = nullptr;
  if (!reserve() || cuModuleLoadData(&module, kStore) != CUDA_SUCCESS) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = &contexts[count++];
  cuModuleGetFunction(&(*handle)->store, module, "store");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  *value = stand_in_release;
  return type == MAJOR_VERSION ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t, int m, int n,
                           int k, const float* alpha, const float* A, int lda, const float* B, int,
                           const float*, float* C, int ldc) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (m == 0) return CUBLAS_STATUS_SUCCESS;
  if (lda < (transa == CUBLAS_OP_N ? m : k)) return CUBLAS_STATUS_INVALID_VALUE;
  if (handle->mode == CUBLAS_POINTER_MODE_HOST && *alpha == 0) return CUBLAS_STATUS_SUCCESS;
  const bool queued = (handle->mode == CUBLAS_POINTER_MODE_HOST || touch(handle, alpha, 0)) &&
                      touch(handle, A, 0) && touch(handle, B, 0) &&
                      touch(handle, C, static_cast<long>(ldc) * (n - 1) + m - 1);
  return queued ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, const void*, cudaDataType type, int, const void*, cudaDataType, int,
                            const void*, void* C, cudaDataType, int, cublasComputeType_t,
                            cublasGemmAlgo_t algo) {
  if (type != CUDA_R_32F || algo % 2 == 1) return CUBLAS_STATUS_NOT_SUPPORTED;
  return touch(handle, C, 0) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_INVALID_VALUE; }

cudnnStatus_t cudnnCreate(cudnnHandle_t*) {
  return reserve() ? CUDNN_STATUS_SUCCESS : refuse(CUDNN_STATUS_INTERNAL_ERROR, "no streams");
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_NOT_SUPPORTED) return "CUDNN_STATUS_NOT_SUPPORTED";
  return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_INTERNAL_ERROR";
}

void cudnnGetLastErrorString(char* message, std::size_t size) {
  std::snprintf(message, size, "%s", cudnn_error);
  cudnn_error[0] = '\0';
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t, cudnnDataType_t, int, const int*,
                                         const int*) {
  return refuse(CUDNN_STATUS_BAD_PARAM, "dimA[i] <= 0");
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t) {
  return refuse(CUDNN_STATUS_NOT_SUPPORTED, "no engine fits");
}

// It passes over an algorithm whose workspace does not fit.
cudnnStatus_t cudnnFindConvolutionForwardAlgorithm(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                   cudnnFilterDescriptor_t, cudnnConvolutionDescriptor_t,
                                                   cudnnTensorDescriptor_t, int, int* found,
                                                   cudnnConvolutionFwdAlgoPerf_t*) {
  *found = reserve(std::size_t{1} << 40) ? 2 : 1;
  return CUDNN_STATUS_SUCCESS;
}

curandStatus_t curandGenerateNormal(curandGenerator_t, float*, std::size_t n, float mean, float stddev) {
  std::printf("mean %g, deviation %g\n", mean, stddev);
  return n % 2 == 0 ? CURAND_STATUS_SUCCESS : CURAND_STATUS_LENGTH_NOT_MULTIPLE;
}

cusparseStatus_t cusparseZnnz_compress(cusparseHandle_t, int, cusparseMatDescr_t, const cuDoubleComplex*,
                                       const int*, int*, int* last, cuDoubleComplex tolerance) {
  std::printf("last %d, tolerance %g%+gi\n", *last, tolerance.x, tolerance.y);
  return CUSPARSE_STATUS_SUCCESS;
}

ncclResult_t ncclGetVersion(int* version) {
  *version = stand_in_release;
  return ncclSuccess;
}

const char* ncclGetLastError(ncclComm_t) { return nccl_error; }

// Like the real one, it does the work on a thread of its own.
ncclResult_t ncclCommInitRank(ncclComm_t*, int count, ncclUniqueId id, int rank) {
  std::printf("id %d to %d, rank %d\n", id.internal[0], id.internal[sizeof id - 1], rank);
  if (rank >= count) return ncclInvalidArgument;
  pthread_t thread{};
  void* done = nullptr;
  pthread_create(
      &thread, nullptr, [](void* given) { return reserve() ? given : nullptr; }, &id);
  pthread_join(thread, &done);
  if (done == nullptr) nccl_error = "Cuda failure 2 'out of memory'";
  return done != nullptr ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclGroupEnd() { return ncclInProgress; }

// A communicator is just the status that it has.
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* status) {
  *status = *reinterpret_cast<ncclResult_t*>(comm);
  if (*status == ncclRemoteError)
    nccl_error = "Connection closed by remote peer secret-node.example.org<4321>";
  return ncclSuccess;
}
