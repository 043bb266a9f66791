// Mistakes in the use of NVIDIA's libraries. The arguments name those to make, and a comment marks each line.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nccl.h>

#include <cassert>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#define SHOW(call) (std::printf("%s -> %d\n", #call, static_cast<int>(call)), std::fflush(stdout))

namespace {

constexpr auto N = CUBLAS_OP_N;
constexpr auto T = CUBLAS_OP_T;
const float one = 1;

float* floats(std::size_t count = 1 << 20) {
  float* made = nullptr;
  cudaMalloc(&made, count * sizeof(float));  // allocation
  return made;
}

cublasHandle_t blas() {
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  return handle;
}

// As a framework's pool does.
void take_all_memory() {
  void* block = nullptr;
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);
  cudaMalloc(&block, free - (5 << 20));  // holder
}

__global__ void look_up(int index) { assert(index < 1000); }

void refusals() {
  cublasHandle_t h = blas();
  float* x = floats();
  SHOW(cublasSgemm(h, T, N, 8, 16, 32, &one, x, 8, x, 32, &one, x, 8));  // leading_dimension
  SHOW(cublasSgemmStridedBatched(h, N, N, 8, 8, 8, &one, x, 8, 0, x, 8, 0, &one, x, 8, 64, -1));  // batches
  SHOW(cublasSscal(nullptr, 8, &one, x, 1));                                                      // no_handle

  const int unit = 1;
  const auto multiply = [&](cudaDataType in, int m, cudaDataType out, cublasComputeType_t compute) {
    return cublasGemmEx(h, N, N, m, 8, 8, &unit, x, in, m, x, in, 8, &unit, x, out, m, compute,  // gemm_ex
                        CUBLAS_GEMM_DEFAULT);
  };
  SHOW(multiply(CUDA_R_8I, 7, CUDA_R_32I, CUBLAS_COMPUTE_32I));

  cublasLtHandle_t light = nullptr;
  cublasLtMatmulDesc_t product = nullptr;
  cublasLtMatrixLayout_t narrow = nullptr;
  cublasLtCreate(&light);
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatrixLayoutCreate(&narrow, CUDA_R_32F, 16, 16, 8);
  const auto in_light = [&](cublasLtMatrixLayout_t l, float* y) {
    return cublasLtMatmul(light, product, &one, y, l, y, l, &one, y, l, y, l, nullptr, nullptr, 0, 0);  // lt
  };
  SHOW(in_light(narrow, x));

  cufftHandle plan = 0;
  SHOW(cufftPlan1d(&plan, 0, CUFFT_C2C, 1));  // empty_transform

  curandGenerator_t generator = nullptr;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  SHOW(curandGenerateNormal(generator, x, 7, 0, 1));  // odd_count

  cusolverDnHandle_t solver = nullptr;
  cusolverDnCreate(&solver);
  int* info = reinterpret_cast<int*>(x);
  SHOW(cusolverDnSgetrf(solver, 16, 8, x, 8, x, nullptr, info));  // solver

  cusparseDnMatDescr_t dense = nullptr;
  SHOW(cusparseCreateDnMat(&dense, 4, 16, 4, x, CUDA_R_32F, CUSPARSE_ORDER_ROW));  // sparse

  cudnnTensorDescriptor_t tensor = nullptr;
  cudnnCreateTensorDescriptor(&tensor);
  SHOW(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, -3, 8, 8));  // tensor
  char why[256] = "";
  cudnnGetLastErrorString(why, sizeof why);
  std::printf("%s\n", why);

  ncclComm_t comm = nullptr;
  SHOW(ncclCommInitRank(&comm, 2, ncclUniqueId{}, 2));  // rank
  std::printf("%s\n", ncclGetLastError(nullptr));
}

void host_matrix() {
  std::vector<float> a(1 << 20);
  float* x = floats();
  cublasSgemm(blas(), N, N, 64, 64, 64, &one, x, 64, a.data(), 64, &one, x, 64);  // host_matrix
}

void short_matrix() {
  cublasHandle_t h = blas();
  float* x = floats(4096 * 4096);
  float* c = floats(4096 * 4096 / 4);
  cublasSgemm(h, N, N, 4096, 4096, 64, &one, x, 4096, x, 64, &one, c, 40960);  // short_matrix
}

void misaligned_vector() {
  auto* x = reinterpret_cast<double*>(floats() + 1);
  const double two = 2;
  cublasDscal(blas(), 1024, &two, x, 1);  // misaligned_vector
}

void pointer_mode() {
  cublasHandle_t h = blas();
  float* x = floats();
  cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);                // mode
  cublasSgemm(h, N, N, 64, 64, 64, &one, x, 64, x, 64, &one, x, 64);  // pointer_mode
}

void scalar_on_gpu() {
  float* x = floats();
  cublasSscal(blas(), 1024, x, x + 4, 1);  // scalar_on_gpu
}

void embedding_as_cublas() {
  look_up<<<1, 1>>>(1003);  // embedding_as_cublas
  cublasHandle_t handle = nullptr;
  SHOW(cublasCreate(&handle));
}

void hidden_by_cublas() {
  take_all_memory();
  cublasHandle_t handle = nullptr;
  SHOW(cublasCreate(&handle));  // hidden_by_cublas
}

void hidden_by_cudnn() {
  take_all_memory();
  cudnnHandle_t handle = nullptr;
  SHOW(cudnnCreate(&handle));  // hidden_by_cudnn
}

void hidden_by_nccl() {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  take_all_memory();
  ncclComm_t comm = nullptr;
  SHOW(ncclCommInitRank(&comm, 1, id, 0));  // hidden_by_nccl
}

}  // namespace

int main(int count, char** words) {
#define ROW(name) \
  { #name, name }
  const std::map<std::string, void (*)()> mistakes = {
      ROW(refusals),       ROW(host_matrix),         ROW(short_matrix),     ROW(misaligned_vector),
      ROW(pointer_mode),   ROW(embedding_as_cublas), ROW(hidden_by_cublas), ROW(hidden_by_cudnn),
      ROW(hidden_by_nccl), ROW(scalar_on_gpu)};
  for (int i = 1; i < count; ++i) mistakes.at(words[i])();
  SHOW(cudaDeviceSynchronize());
}
