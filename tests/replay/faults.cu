// One kernel for each kind of fault that a replay must place. A comment names the line of each.
#include <cassert>

__device__ __forceinline__ float look_up(const float* table, long index) {
  return table[index];  // LOOK_UP
}

extern "C" __global__ void gather(const float* table, const long* indices, float* out) {
  const int i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[i] = look_up(table, indices[i]);  // GATHER
}

__device__ __noinline__ float far_look_up(const float* table, long index) {
  return 2 * table[index];  // FAR_LOOK_UP
}

extern "C" __global__ void far_gather(const float* table, const long* indices, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = far_look_up(table, indices[i]);  // FAR_GATHER
}

extern "C" __global__ void scatter(char* table, const long* offsets, float*) {
  *reinterpret_cast<int*>(table + offsets[blockIdx.x * blockDim.x + threadIdx.x]) = 1;  // SCATTER
}

extern "C" __global__ void through_shared(const float* table, const long* indices, float* out) {
  extern __shared__ float tile[];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[indices[i]] = table[0];  // THROUGH_SHARED
  __syncthreads();
  out[i] = tile[0];
}

extern "C" __global__ void asserting(const float*, const long* indices, float*) {
  assert(indices[blockIdx.x * blockDim.x + threadIdx.x] < 1000);  // ASSERTING
}

extern "C" __global__ void trapping(const float*, const long* indices, float*) {
  if (indices[blockIdx.x * blockDim.x + threadIdx.x] >= 1000) __trap();  // TRAPPING
}
