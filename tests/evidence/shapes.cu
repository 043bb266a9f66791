// Kernels whose cubins the tests read. They are never run.
#undef NDEBUG
#include <cassert>

__device__ __forceinline__ void inner(int* out) {
  *out = 1;  // INNER
}

__device__ __forceinline__ void outer(int* out) {
  inner(out + threadIdx.x);  // OUTER
}

extern "C" __global__ void inlines(int* out) {
  outer(out);  // INLINES
}

// The same machine code as `inlines`.
extern "C" __global__ void twin(int* out) { out[threadIdx.x] = 1; }

__device__ __noinline__ void callee(int* out, int value) {
  assert(value != 0);
  *out = value;  // CALLEE
}

extern "C" __global__ void calls(int* out, int value) { callee(out, value); }
extern "C" __global__ void calls_too(int* out, int value) { callee(out + 1, value * 3); }

__device__ __noinline__ int depth(volatile int* seen, int left) {
  volatile int frame[4] = {seen[0], seen[1], seen[2], seen[3]};
  return left != 0 ? depth(frame, left - 1) + frame[left % 4] : 0;
}

extern "C" __global__ void recurses(int* out, int levels) { *out = depth(out, levels); }

extern "C" __global__ void has_frame(int* out, int index) {
  volatile int frame[100];
  frame[index] = 1;
  *out = frame[0];
}

extern "C" __global__ void allocates(void** out) { *out = malloc(64); }

extern "C" __global__ void dynamic_tile(int* out) {
  extern __shared__ int given[];
  given[threadIdx.x] = out[0];
  __syncthreads();
  out[1] = given[3];
}

extern "C" __global__ void static_tile(int* out) {
  __shared__ int own[64];
  own[threadIdx.x] = out[0];
  __syncthreads();
  out[1] = own[3];
}
