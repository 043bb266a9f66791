#include "runtime.h"

using namespace sim;

namespace {
CUdeviceptr* as_address(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }
}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return with_context([&] {
    if (pointer == nullptr) refuse(cudaErrorInvalidValue, "devPtr cannot be NULL");
    DRIVER(cuMemAlloc)(as_address(pointer), bytes);
  });
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  FORWARD(cuMemAllocManaged, as_address(pointer), bytes, flags);
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  FORWARD(cuMemAllocAsync, as_address(pointer), bytes, stream);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) { FORWARD(cuMemHostAlloc, pointer, bytes, 0); }

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  FORWARD(cuMemHostAlloc, pointer, bytes, flags);
}

cudaError_t cudaFree(void* pointer) { FORWARD(cuMemFree, address_of(pointer)); }

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  FORWARD(cuMemFreeAsync, address_of(pointer), stream);
}

cudaError_t cudaFreeHost(void* pointer) { FORWARD(cuMemFreeHost, pointer); }

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  FORWARD(cuMemHostRegister, pointer, bytes, flags);
}

cudaError_t cudaHostUnregister(void* pointer) { FORWARD(cuMemHostUnregister, pointer); }

cudaError_t cudaHostGetDevicePointer(void** address, void* pointer, unsigned flags) {
  FORWARD(cuMemHostGetDevicePointer, as_address(address), pointer, flags);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { FORWARD(cuMemGetInfo, free, total); }

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyHostToDevice) FORWARD(cuMemcpyHtoD, address_of(to), from, bytes);
  if (kind == cudaMemcpyDeviceToHost) FORWARD(cuMemcpyDtoH, to, address_of(from), bytes);
  if (kind == cudaMemcpyDeviceToDevice) FORWARD(cuMemcpyDtoD, address_of(to), address_of(from), bytes);
  if (kind > cudaMemcpyDefault) return remember(cudaErrorInvalidMemcpyDirection);
  FORWARD(cuMemcpy, address_of(to), address_of(from), bytes);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  FORWARD(cuMemcpyAsync, address_of(to), address_of(from), bytes, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  FORWARD(cuMemsetD8, address_of(to), value, bytes);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  FORWARD(cuMemsetD8Async, address_of(to), value, bytes, stream);
}

SIM_PER_THREAD_VARIANT(cudaMallocAsync, cudaMallocAsync_ptsz)
SIM_PER_THREAD_VARIANT(cudaFreeAsync, cudaFreeAsync_ptsz)
SIM_PER_THREAD_VARIANT(cudaMemcpy, cudaMemcpy_ptds)
SIM_PER_THREAD_VARIANT(cudaMemcpyAsync, cudaMemcpyAsync_ptsz)
SIM_PER_THREAD_VARIANT(cudaMemset, cudaMemset_ptds)
SIM_PER_THREAD_VARIANT(cudaMemsetAsync, cudaMemsetAsync_ptsz)
