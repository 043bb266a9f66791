// A kernel that faults only if its module's variables, and the pointers to them, are as they were.
__device__ __noinline__ long once(long index) { return index; }
__device__ __noinline__ long twice(long index) { return 2 * index; }

__device__ long wild[2];
__constant__ long scale;
__device__ long (*steps[2])(long) = {once, twice};

extern "C" __global__ void through_variables(float* table, long* const* pointer, long* direct) {
  table[steps[threadIdx.x % 2](**pointer * *direct * scale)] = 1;
}
