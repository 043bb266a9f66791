#include <cassert>

#include "kernels.cuh"

namespace {

__device__ bool first_thread() {
  return (threadIdx.x | threadIdx.y | threadIdx.z | blockIdx.x | blockIdx.y | blockIdx.z) == 0;
}

__device__ long now_ms() {
  long nanoseconds = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds / 1'000'000;
}

__device__ void pause(int milliseconds) {
  for (const long start = now_ms(); now_ms() - start < milliseconds;) {
  }
}

}  // namespace

__global__ void noop() {}

__global__ void add(int* total, int amount) {
  if (first_thread()) atomicAdd(total, amount);
}

__global__ void store(int* out, long offset) {
  if (first_thread()) out[offset] = 1;
}

__global__ void store_after(int* out, long offset, int milliseconds) {
  pause(milliseconds);
  if (first_thread()) out[offset] = 1;
}

__global__ void store_from_last_block(int* out) {
  if (blockIdx.x == gridDim.x - 1) *out = 1;
}

__global__ void store_in(Tensor tensor, long offset) {
  if (first_thread()) tensor.data[offset] = 1;
}

__global__ void check_index(int index, int size) {
  if (first_thread()) assert(index < size);
}

__global__ void spin(int milliseconds) { pause(milliseconds); }

__global__ void await_flag(volatile int* flags, int milliseconds) {
  for (const long start = now_ms(); flags[0] == 0 && now_ms() - start < milliseconds;) {
  }
  flags[1] = flags[0];
}

__global__ void tiled(int* out) {
  __shared__ volatile char tile[kTileBytes];
  tile[threadIdx.x] = 1;
  if (first_thread()) *out = tile[0];
}

__global__ void __launch_bounds__(kBoundedThreads) bounded(int* out) {
  if (first_thread()) *out = 1;
}

__global__ void register_hungry(volatile float* values) {
  constexpr int kLive = 100;
  float live[kLive];
#pragma unroll
  for (int i = 0; i < kLive; ++i) live[i] = values[i];
#pragma unroll
  for (int i = 0; i < kLive; ++i) values[i] = live[kLive - 1 - i];
}

__global__ void raise_error(int) { __trap(); }
