// Memory is taken from under a kernel that is still queued. The argument names the way.
#include <cstdio>
#include <cstring>

#include <cuda.h>
#include <cuda_runtime.h>

__global__ void delay() {
  for (const long long start = clock64(); clock64() - start < 200'000'000;) {
  }
}
__global__ void fill(long* values, long value) { values[threadIdx.x] = value; }
__global__ void gather(const long* indices, long* table) { table[threadIdx.x] = table[indices[threadIdx.x]]; }

// Unlike cudaFree, cuMemUnmap does not wait for the GPU.
void unmap(cudaStream_t stream, long* table) {
  constexpr size_t kBytes = 2 << 20;
  const CUmemLocation gpu{CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
  const CUmemAccessDesc access{gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr range = 0;
  cuMemCreate(&memory, kBytes, &kind, 0);
  cuMemAddressReserve(&range, kBytes, 0, 0, 0);
  cuMemMap(range, kBytes, 0, memory, 0);
  cuMemSetAccess(range, kBytes, &access, 1);
  delay<<<1, 1, 0, stream>>>();
  gather<<<1, 32, 0, stream>>>(reinterpret_cast<long*>(range), table);  // UNMAPPED USE
  cuMemUnmap(range, kBytes);                                            // UNMAPPED
}

// As a caching allocator does where record_stream is missing.
void recycle(cudaStream_t stream, long* table) {
  cudaStream_t other = nullptr;
  long* block = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaMalloc(&block, 256);
  fill<<<1, 32, 0, stream>>>(block, 1);
  cudaStreamSynchronize(stream);
  delay<<<1, 1, 0, stream>>>();
  gather<<<1, 32, 0, stream>>>(block, table);  // RECYCLED USE
  fill<<<1, 32, 0, other>>>(block, 1L << 36);  // RECYCLED
}

int main(int, char** arguments) {
  cudaStream_t stream = nullptr;
  long* table = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&table, 256);
  // Loading a kernel at its first launch would wait for the delay.
  fill<<<1, 32, 0, stream>>>(table, 0);
  gather<<<1, 32, 0, stream>>>(table, table);
  cudaStreamSynchronize(stream);
  (std::strcmp(arguments[1], "unmap") == 0 ? unmap : recycle)(stream, table);
  std::printf("%d\n", cudaDeviceSynchronize());
}
