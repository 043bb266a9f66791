// Kernels that fault only if a replay has all that they depend on. Block 5's thread 9 is always the one.
#include <cstdio>
#include <new>
#include <string>

#include <cuda_runtime.h>

constexpr long kFar = 1L << 34;

__device__ long offset_of(long wanted) { return blockIdx.x == 5 && threadIdx.x == 9 ? wanted : 0; }

__global__ void gather(int* data, const long* index) {
  data[offset_of(*index)] = 1;  // GATHER
}

struct Rows {
  int count;
  long*** rows;
};

__global__ void through_table(int* data, Rows table) {
  data[offset_of(*table.rows[table.count - 1][1])] = 1;  // TABLE
}

__constant__ long scale;
__device__ long steps[4];
__device__ long* stored;
static __device__ long hidden;
__managed__ long shared_with_host;

__global__ void set_hidden(long value) { hidden = value; }

__global__ void through_variables(int* data, const long* last_step) {
  data[offset_of(scale * steps[1] * *stored * *last_step * hidden * shared_with_host)] = 1;  // VARIABLES
}

struct Shape {
  __device__ virtual long extent() const { return 0; }
};
struct Endless : Shape {
  __device__ long extent() const override { return kFar; }
};

__global__ void make_shape(Shape** shape, void* room) { *shape = room ? new (room) Endless : new Endless; }

__global__ void through_shape(int* data, Shape* const* shape) {
  data[offset_of((*shape)->extent())] = 1;  // VIRTUAL
}

__device__ __noinline__ long descend(int depth, const long* index) {
  volatile long frame[16] = {*index};
  return depth == 0 ? frame[0] : descend(depth - 1, index) + frame[1];
}

struct Large {
  char padding[8000];
  long* index;
};

// It needs a larger stack, more shared memory than a kernel gets unasked, and a cluster.
__global__ void demanding(int* data, const __grid_constant__ Large large, int depth) {
  extern __shared__ volatile long shared[];
  unsigned cluster = 2;
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster));
#endif
  shared[7000 + threadIdx.x] = descend(depth, large.index);
  data[offset_of(shared[7000 + threadIdx.x] * (cluster - 1))] = 1;  // DEMANDING
}

// Its second read is past the end, in the next allocation.
__global__ void past_the_end(int* data, const long* index, int count) {
  data[offset_of(index[count])] = 1;  // NEIGHBOUR
}

__device__ void wait_ms(int milliseconds) {
  for (int i = 0; i < milliseconds; ++i) __nanosleep(1'000'000);
}

__global__ void bystander(int* data) {
  wait_ms(300);
  *data = 0;
}

__global__ void late_gather(int* data, const long* index) {
  wait_ms(30);
  data[offset_of(*index)] = 1;  // SUSPECTS
}

// It wipes out what made it fault.
__global__ void forgetful(int* data, volatile long* index) {
  if (offset_of(1) == 0) return;
  const long offset = *index;
  *index = 0;
  __threadfence_system();
  data[offset] = 1;
}

template <typename T>
T* holding(T value, size_t bytes = 4 << 20, int at = 0) {
  T* data = nullptr;
  cudaMalloc(&data, bytes);
  cudaMemset(data, 0, bytes);
  cudaMemcpy(data + at, &value, sizeof value, cudaMemcpyHostToDevice);
  return data;
}

void use_variables(int* data) {
  const long eight = 8;
  const long all_steps[] = {0, 2, 0, 4};
  long* far = holding(kFar / 128);
  long* steps_address = nullptr;
  cudaMemcpyToSymbol(scale, &eight, sizeof eight);
  cudaMemcpyToSymbol(steps, all_steps, sizeof all_steps);
  cudaMemcpyToSymbol(stored, &far, sizeof far);
  cudaGetSymbolAddress(reinterpret_cast<void**>(&steps_address), steps);
  shared_with_host = 1;
  set_hidden<<<1, 1>>>(2);
  through_variables<<<8, 32>>>(data, steps_address + 3);
}

void replay_graph(int* data) {
  long* index = holding(0L);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  set_hidden<<<1, 1, 0, stream>>>(1);
  gather<<<8, 32, 0, stream>>>(data, index);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
  cudaMemcpy(index, &kFar, sizeof kFar, cudaMemcpyHostToDevice);
  cudaGraphLaunch(executable, stream);
}

void make_demands(int* data) {
  int clusters = 0;
  cudaDeviceGetAttribute(&clusters, cudaDevAttrClusterLaunch, 0);
  cudaDeviceSetLimit(cudaLimitStackSize, 4096);
  cudaFuncSetAttribute(demanding, cudaFuncAttributeMaxDynamicSharedMemorySize, 60'000);
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension, .val = {.clusterDim = {2, 1, 1}}};
  const cudaLaunchConfig_t config{8, 32, 60'000, nullptr, &cluster, clusters != 0 ? 1U : 0U};
  cudaLaunchKernelEx(&config, demanding, data, Large{.index = holding(kFar)}, 12);
}

void run_side_by_side(int* data) {
  long* index = holding(kFar);
  cudaFuncAttributes loaded{};
  cudaFuncGetAttributes(&loaded, bystander);
  cudaFuncGetAttributes(&loaded, late_gather);
  cudaStream_t streams[3];
  for (cudaStream_t& each : streams) cudaStreamCreateWithFlags(&each, cudaStreamNonBlocking);
  cudaDeviceSynchronize();
  bystander<<<1, 1, 0, streams[0]>>>(data);
  late_gather<<<8, 32, 0, streams[1]>>>(data, index);
  bystander<<<1, 1, 0, streams[2]>>>(data);
}

// Pooled memory points to pinned memory, and that to managed memory with the index.
long*** mixed_table() {
  long** pinned = nullptr;
  long*** pooled = nullptr;
  cudaMallocHost(&pinned, 64);
  cudaMallocManaged(&pinned[1], 64);
  *pinned[1] = kFar;
  cudaMallocAsync(&pooled, 64, nullptr);
  cudaMemcpy(pooled + 2, &pinned, sizeof pinned, cudaMemcpyHostToDevice);
  return pooled;
}

int main(int /*count*/, char** arguments) {
  const std::string what = arguments[1];
  int* data = holding(0, 4096);
  // Its data has two integers that look like an address of the driver's own.
  if (what == "gather") gather<<<8, 32>>>(&holding(int2{7, 2}, 4096, 1)->x, holding(kFar, 8));
  if (what == "table") through_table<<<8, 32>>>(data, {3, mixed_table()});
  if (what == "variables") use_variables(data);
  if (what == "graph") replay_graph(data);
  if (what == "demanding") make_demands(data);
  if (what == "suspects") run_side_by_side(data);
  if (what == "forgetful") forgetful<<<8, 32>>>(data, holding(kFar));
  if (what == "virtual" || what == "heap") {
    Shape** shape = holding<Shape*>(nullptr, 8);
    make_shape<<<1, 1>>>(shape, what == "heap" ? nullptr : holding(0L));
    through_shape<<<8, 32>>>(data, shape);
  }
  if (what == "neighbour") {
    long* index = holding(0L, 512);
    past_the_end<<<8, 32>>>(data, index, static_cast<int>(holding(kFar, 512) - index));
  }
  std::printf("%d\n", cudaDeviceSynchronize());
}
