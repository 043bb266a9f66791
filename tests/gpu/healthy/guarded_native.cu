// Correct code that depends on the details of device memory. It must print the same with the guard as
// without.
#include <cstdio>
#include <string>
#include <vector>

#include <cuda.h>
#include <cuda_runtime.h>
#include <unistd.h>

#define SHOW(value) (std::printf("%s -> %ld\n", #value, static_cast<long>(value)), std::fflush(stdout))

__global__ void count_up(int* out, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) out[i] = i;
}

__global__ void fetch(cudaTextureObject_t texture, int index, int* out) {
  *out = tex1Dfetch<int>(texture, index);
}

// Gives up after about two seconds.
__global__ void await_flag(volatile int* flags) {
  for (const long long start = clock64(); flags[0] == 0 && clock64() - start < 4'000'000'000;) {
  }
  flags[1] = flags[0];
}

static int read_int(const int* at) {
  int value = -1;
  cudaMemcpy(&value, at, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

static void textures() {
  int* data = nullptr;
  cudaMalloc(&data, 60 * sizeof(int));
  count_up<<<1, 64>>>(data, 60);
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {data, cudaCreateChannelDesc<int>(), 60 * sizeof(int)};
  const cudaTextureDesc description{};
  cudaTextureObject_t texture = 0;
  SHOW(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
  fetch<<<1, 1>>>(texture, 59, data);
  SHOW(read_int(data));
  cudaDestroyTextureObject(texture);
  SHOW(cudaFree(data));
}

static void rows() {
  int* data = nullptr;
  size_t pitch = 0;
  SHOW(cudaMallocPitch(&data, &pitch, 404, 7));
  SHOW(pitch);
  SHOW(cudaMemset2D(data, pitch, 1, 404, 7));
  std::vector<int> host(101 * 7);
  SHOW(cudaMemcpy2D(host.data(), 404, data, pitch, 404, 7, cudaMemcpyDeviceToHost));
  SHOW(host.back());
  SHOW(cudaFree(data));
}

static void attributes(const int* data) {
  cudaPointerAttributes told{};
  SHOW(cudaPointerGetAttributes(&told, data + 1));
  SHOW(told.type);
  SHOW(told.devicePointer == data + 1);
  const auto address = reinterpret_cast<CUdeviceptr>(data);
  for (const auto attribute :
       {CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS}) {
    unsigned long long value = 0;
    SHOW(cuPointerGetAttribute(&value, attribute, address));
    SHOW(value);
  }
  const unsigned on = 1;
  SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
  CUmemGenericAllocationHandle memory = 0;
  SHOW(cuMemRetainAllocationHandle(&memory, const_cast<int*>(data)));
}

static void pools(cudaStream_t stream) {
  cudaMemPoolProps properties{
      cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
  cudaMemPool_t pool = nullptr;
  SHOW(cudaMemPoolCreate(&pool, &properties));
  int* data = nullptr;
  SHOW(cudaMallocFromPoolAsync(&data, 1000, pool, stream));
  count_up<<<1, 64, 0, stream>>>(data, 250);
  cudaStreamSynchronize(stream);
  SHOW(read_int(data + 249));
  attributes(data);
  SHOW(cudaFreeAsync(data, stream));
  SHOW(cudaMemPoolDestroy(pool));
}

// None of these calls may wait for the kernel, which waits for the host.
static void beside_a_waiting_kernel(cudaStream_t stream) {
  int* flags = nullptr;
  cudaMallocHost(&flags, 2 * sizeof(int));
  flags[0] = flags[1] = 0;
  cudaStream_t other = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  int* data = nullptr;
  cudaMallocAsync(&data, 1000, other);
  await_flag<<<1, 1, 0, stream>>>(flags);
  for (int i = 0; i < 20; ++i) {
    cudaMalloc(&data, 1000);
    cudaMallocAsync(&data, 1000, other);
    count_up<<<1, 64, 0, other>>>(data, 250);
    cudaFreeAsync(data, other);
    cudaStreamSynchronize(other);
  }
  *static_cast<volatile int*>(flags) = 1;
  SHOW(cudaDeviceSynchronize());
  SHOW(flags[1]);
}

static void open_shared() {
  cudaIpcMemHandle_t handle{};
  if (std::fread(&handle, sizeof handle, 1, stdin) != 1) return;
  int* data = nullptr;
  SHOW(cudaIpcOpenMemHandle(reinterpret_cast<void**>(&data), handle, cudaIpcMemLazyEnablePeerAccess));
  count_up<<<1, 64>>>(data, 250);
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaIpcCloseMemHandle(data));
}

static void share(int* data) {
  cudaIpcMemHandle_t handle{};
  SHOW(cudaIpcGetMemHandle(&handle, data));
  FILE* child = popen(("/proc/" + std::to_string(getpid()) + "/exe child").c_str(), "w");
  std::fwrite(&handle, sizeof handle, 1, child);
  SHOW(pclose(child));
  SHOW(read_int(data + 249));
}

int main(int count, char** /*words*/) {
  if (count > 1) {
    open_shared();
    return 0;
  }
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  textures();
  rows();
  int* data = nullptr;
  cudaMalloc(&data, 1000);
  attributes(data);
  pools(stream);
  beside_a_waiting_kernel(stream);
  share(data);
  SHOW(cudaFree(data));
  SHOW(cudaDeviceReset());
  textures();
}
