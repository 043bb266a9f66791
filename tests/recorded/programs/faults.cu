// One fault of each kind. The argument names it.
#include <cassert>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

template <typename T>
T* on_gpu(const std::vector<T>& values) {
  T* copy = nullptr;
  cudaMalloc(&copy, values.size() * sizeof(T));
  cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

template <typename T>
std::vector<T> indices_with(size_t count, size_t position, T odd) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<T>(i * 7 % 300);
  values[position] = odd;
  return values;
}

float* floats(size_t count) { return on_gpu(std::vector<float>(count, 0.5F)); }

__global__ void pick(const float* table, const long* indices, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = table[indices[i]];
}

__global__ void add_rows(float* table, const int* rows, int width) {
  atomicAdd(&table[static_cast<long>(rows[blockIdx.x]) * width + threadIdx.x], 1);
}

__global__ void checked_pick(const float* table, const int* indices, float* out, int count, int size) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  assert(indices[i] >= 0 && indices[i] < size);
  out[i] = table[indices[i]];
}

__global__ void store_at(float* out, long offset) { out[offset + threadIdx.x] = 1; }

__global__ void fill(float* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

__global__ void fill_rows(char* out, int width) { out[static_cast<int>(blockIdx.x) * width] = 1; }

__global__ void copy_wide(const float4* in, float4* out) { out[threadIdx.x] = in[threadIdx.x]; }

__device__ int load_int(const char* bytes, int offset) {
  return *reinterpret_cast<const int*>(bytes + offset);
}

__global__ void read_packed(const char* bytes, int offset, int* out) { *out = load_int(bytes, offset); }

__global__ void transpose(float* data) {
  extern __shared__ float tile[];
  tile[threadIdx.x * 16] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x];
}

__global__ void bin(float* data, int slot) {
  __shared__ float bins[256];
  bins[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = bins[slot];
}

__device__ __noinline__ float descend(volatile float* above, int levels) {
  volatile float frame[24];
  for (int i = 0; i < 24; ++i) frame[i] = above[i];
  return levels == 0 ? 0 : descend(frame, levels - 1) + frame[levels % 24];
}

__global__ void search(float* out, int levels) { *out = descend(out, levels); }

__global__ void grow(char** blocks, size_t bytes) {
  blocks[threadIdx.x] = static_cast<char*>(malloc(bytes));
  *blocks[threadIdx.x] = 1;
}

struct Shape {
  __host__ __device__ virtual float area() const { return 1; }
};

__global__ void measure(const Shape* shape, float* out) { *out = shape->area(); }

struct Matrix {
  long rows;
  float* cells;
};

__global__ void clear_matrix(const Matrix* matrix) { matrix->cells[threadIdx.x] = 0; }

template <typename Body>
__global__ void apply(Body body) {
  body(threadIdx.x);
}

struct Grid {
  float* cells = floats(64);

  void clear() {
    apply<<<1, 64>>>([=] __device__(int i) { cells[i] = 0; });
  }
};

__global__ void hashed_store(float* out, unsigned long key) {
  out[(key * 0x9E3779B97F4A7C15 >> 28) + 4096] = 1;
}

__global__ void give_up(int reason) {
  if (reason != 0) __trap();
}

__global__ void idle(unsigned long cycles) {
  for (const unsigned long start = clock64(); clock64() - start < cycles;) {
  }
}

// Two other streams are busy for a tenth of a second while `launch` runs.
void beside_others(const void* kernel, const std::function<void(cudaStream_t)>& launch) {
  cudaFuncAttributes loaded;
  cudaFuncGetAttributes(&loaded, kernel);
  cudaStream_t streams[3];
  for (cudaStream_t& each : streams) cudaStreamCreateWithFlags(&each, cudaStreamNonBlocking);
  for (int i = 0; i < 2; ++i) idle<<<1, 32, 0, streams[i]>>>(200'000'000);
  launch(streams[2]);
}

int main(int /*count*/, char** arguments) {
  const std::map<std::string, std::function<void()>> faults = {
      {"index",
       [] { pick<<<2, 256>>>(floats(300), on_gpu(indices_with<long>(512, 411, 3L << 32)), floats(512)); }},
      {"negative_row",
       [] { add_rows<<<64, 128>>>(floats(300 * 128), on_gpu(indices_with<int>(64, 9, -400'000'000)), 128); }},
      {"asserted_index",
       [] {
         checked_pick<<<2, 256>>>(floats(300), on_gpu(indices_with<int>(500, 77, 512)), floats(500), 500,
                                  300);
       }},
      {"offset", [] { store_at<<<1, 32>>>(floats(64), 1L << 40); }},
      {"wild_offset", [] { store_at<<<1, 1>>>(floats(64), 1L << 55); }},
      {"too_many_threads", [] { fill<<<16384, 256>>>(floats(1000)); }},
      {"wrap",
       [] {
         char* out = nullptr;
         cudaMalloc(&out, 3UL << 30);
         fill_rows<<<3 << 10, 1>>>(out, 1 << 20);
       }},
      {"null", [] { fill<<<1, 32>>>(nullptr); }},
      {"freed",
       [] {
         float* out = floats(16 << 20);
         fill<<<1, 32>>>(out);  // loads the kernel now, so that its code does not take the freed range
         cudaFree(out);
         fill<<<1, 32>>>(out);
       }},
      {"host", [] { fill<<<1, 32>>>(new float[32]); }},
      {"shallow_copy",
       [] {
         clear_matrix<<<1, 32>>>(on_gpu<Matrix>({{32, new float[32]}}));
       }},
      {"captured_this", [] { Grid().clear(); }},
      {"vtable", [] { measure<<<1, 1>>>(on_gpu(std::vector<Shape>(1)), floats(1)); }},
      {"heap", [] { grow<<<1, 32>>>(on_gpu(std::vector<char*>(32)), 1 << 20); }},
      {"misaligned_argument",
       [] {
         copy_wide<<<1, 8>>>(reinterpret_cast<float4*>(floats(64) + 1),
                             reinterpret_cast<float4*>(floats(64)));
       }},
      {"misaligned_offset",
       [] { read_packed<<<1, 1>>>(on_gpu(std::vector<char>(64)), 6, on_gpu<int>({0})); }},
      {"no_shared", [] { transpose<<<1, 512>>>(floats(512)); }},
      {"little_shared", [] { transpose<<<1, 512, 8192>>>(floats(512)); }},
      {"static_shared", [] { bin<<<1, 256>>>(floats(256), 100'000); }},
      {"recursion", [] { search<<<1, 1>>>(floats(24), 400); }},
      {"unexplained", [] { hashed_store<<<1, 1>>>(floats(64), 12345); }},
      {"trap", [] { give_up<<<1, 1>>>(3); }},
      {"busy_misaligned",
       [] {
         const char* bytes = on_gpu(std::vector<char>(64));
         int* out = on_gpu<int>({0});
         beside_others(reinterpret_cast<void*>(read_packed),
                       [&](auto on) { read_packed<<<1, 1, 0, on>>>(bytes, 6, out); });
       }},
      {"busy_offset",
       [] {
         float* out = floats(64);
         beside_others(reinterpret_cast<void*>(store_at),
                       [&](auto on) { store_at<<<1, 32, 0, on>>>(out, 1L << 40); });
       }},
  };
  if (const auto fault = faults.find(arguments[1]); fault != faults.end()) {
    fault->second();
    return cudaDeviceSynchronize() != cudaSuccess ? 1 : 0;
  }
  for (const auto& [name, fault] : faults) std::puts(name.c_str());
}
