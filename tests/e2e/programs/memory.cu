// Bad pointers, and allocations that fail.
#include <cstdlib>
#include <string_view>

#include "gpu.cuh"

SCENARIO(use_after_free) {
  int* data = device_ints(kLargeBytes);
  cudaFree(data);            // RELATED
  store<<<1, 1>>>(data, 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(freed_pointer_in_struct) {
  int* data = device_ints(kLargeBytes);
  cudaFree(data);                            // RELATED
  store_in<<<1, 1>>>({1, data + 64, 5}, 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(use_after_pooled_free) {
  int* data = nullptr;
  cudaMallocAsync(&data, kLargeBytes, nullptr);
  cudaFreeAsync(data, nullptr);  // RELATED
  cudaDeviceSynchronize();
  store<<<1, 1>>>(data, 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(address_is_allocated_again) {
  cudaFree(device_ints(kLargeBytes));
  store<<<1, 1>>>(device_ints(kLargeBytes), kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(null_pointer) {
  store<<<1, 1>>>(nullptr, 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

// The offset makes it fault also where the GPU can reach ordinary host memory.
SCENARIO(host_pointer) {
  static int* const data = static_cast<int*>(std::malloc(4096));
  store<<<1, 1>>>(data, kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(misaligned_pointer) {
  char* bytes = reinterpret_cast<char*>(device_ints());
  store<<<1, 1>>>(reinterpret_cast<int*>(bytes + 1), 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(other_gpus_pointer) {
  cudaSetDevice(1);
  int* data = device_ints();
  cudaSetDevice(0);
  store<<<1, 1>>>(data, 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(overrun_from_inside_allocation) {
  int* data = nullptr;
  const size_t bytes = 3 << 20;
  const std::string_view kind = argument();
  if (kind == "device") cudaMalloc(&data, bytes);
  if (kind == "pinned") cudaMallocHost(&data, bytes);
  if (kind == "managed") cudaMallocManaged(&data, bytes);
  if (kind == "pooled") cudaMallocAsync(&data, bytes, nullptr);
  store<<<1, 1>>>(data + 100, kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(overrun_of_huge_buffer) {
  store<<<1, 1>>>(device_ints(size_t{9} << 30), -kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(double_free) {
  int* data = device_ints(kLargeBytes);
  cudaFree(data);        // RELATED
  SHOW(cudaFree(data));  // CAUSE
}

SCENARIO(free_after_reset) {
  int* data = device_ints(kLargeBytes);
  cudaDeviceReset();     // RELATED
  SHOW(cudaFree(data));  // CAUSE
}

SCENARIO(free_of_inner_pointer) {
  int* data = device_ints();
  SHOW(cudaFree(data + 100));  // CAUSE
}

SCENARIO(copy_past_the_end) {
  static char source[5000];
  int* data = device_ints(3000);
  SHOW(cudaMemcpy(data, source, sizeof source, cudaMemcpyHostToDevice));  // CAUSE
}

SCENARIO(pool_leaves_no_room) {
  size_t free = 0, total = 0;
  void *pool, *small, *workspace;
  cudaMemGetInfo(&free, &total);
  for (int i = 0; i < 4; ++i) cudaMalloc(&small, 64 << 20);  // SMALL
  cudaMalloc(&pool, free - (size_t{1} << 30));               // RELATED
  SHOW(cudaMalloc(&workspace, size_t{2} << 30));             // CAUSE
}

SCENARIO(request_exceeds_the_gpu) {
  void* block = nullptr;
  SHOW(cudaMalloc(&block, size_t{3} << 40));  // CAUSE
}

SCENARIO(pooled_request_exceeds_the_gpu) {
  void* block = nullptr;
  SHOW(cudaMallocAsync(&block, size_t{3} << 40, nullptr));  // CAUSE
}

SCENARIO(request_is_halved_until_it_fits) {
  size_t free = 0, bytes = 0;
  void* block = nullptr;
  cudaMemGetInfo(&free, &bytes);
  for (bytes *= 3; cudaMalloc(&block, bytes) != cudaSuccess; bytes /= 2) SHOW(cudaGetLastError());
  store<<<1, 1>>>(static_cast<int*>(block), 0);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(cache_is_freed_and_request_retried) {
  size_t free = 0, total = 0;
  void *cache, *block;
  cudaMemGetInfo(&free, &total);
  cudaMalloc(&cache, free - (size_t{1} << 30));
  for (int attempt = 0; attempt < 2 && cudaMalloc(&block, size_t{2} << 30) != cudaSuccess; ++attempt) {
    SHOW(cudaGetLastError());
    cudaFree(cache);
  }
  store<<<1, 1>>>(static_cast<int*>(block), 0);
  SHOW(cudaDeviceSynchronize());
}
