// Programmatic dependent, cooperative and cluster launches, directly and inside a graph.
#include <cooperative_groups.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                     \
  if (const int error = (call)) {                       \
    std::fprintf(stderr, "%s gave %d\n", #call, error); \
    std::exit(1);                                       \
  }

namespace cg = cooperative_groups;

constexpr int kBlocks = 16;
constexpr int kThreads = 128;
constexpr int kCount = kBlocks * kThreads;

// Lets its successor start at once, and touches the data only when its predecessor has finished.
__global__ void dependent_step(unsigned* values) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  const int index = blockIdx.x * kThreads + threadIdx.x;
  values[index] = values[index] * 3 + 1;
}

// Right only if all blocks run together.
__global__ void rotate_across_grid(unsigned* values) {
  const cg::grid_group grid = cg::this_grid();
  const unsigned neighbour = values[(grid.thread_rank() + kThreads + 1) % kCount];
  grid.sync();
  values[grid.thread_rank()] += 2 * neighbour;
}

__global__ void swap_within_cluster(unsigned* values) {
#if __CUDA_ARCH__ >= 900
  __shared__ unsigned mine[kThreads];
  const cg::cluster_group cluster = cg::this_cluster();
  const int index = blockIdx.x * kThreads + threadIdx.x;
  mine[threadIdx.x] = values[index];
  cluster.sync();
  values[index] = cluster.map_shared_rank(mine, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
#endif
}

void launch(void (*kernel)(unsigned*), cudaLaunchAttribute attribute, cudaStream_t stream, unsigned* values) {
  const cudaLaunchConfig_t config{kBlocks, kThreads, 0, stream, &attribute, 1};
  CHECK(cudaLaunchKernelEx(&config, kernel, values));
}

void launch_all(cudaStream_t stream, unsigned* values, bool has_hopper_features) {
  void* arguments[] = {&values};
  CHECK(cudaLaunchCooperativeKernel(rotate_across_grid, kBlocks, kThreads, arguments, 0, stream));

  cudaLaunchAttribute attribute{cudaLaunchAttributeCooperative};
  attribute.val.cooperative = 1;
  launch(rotate_across_grid, attribute, stream, values);
  if (!has_hopper_features) return;

  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {2, 1, 1};
  launch(swap_within_cluster, attribute, stream, values);

  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  for (int step = 0; step < 10; ++step) launch(dependent_step, attribute, stream, values);
}

void print_checksum(const char* label, cudaStream_t stream, const unsigned* values) {
  std::vector<unsigned> host(kCount);
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaMemcpy(host.data(), values, kCount * sizeof(unsigned), cudaMemcpyDefault));
  unsigned long checksum = 0;
  for (const unsigned value : host) checksum = checksum * 1000003 + value;
  std::printf("%s %lx\n", label, checksum);
}

int main() {
  int major = 0;
  unsigned* values;
  cudaStream_t stream;
  std::vector<unsigned> start(kCount);
  for (unsigned& value : start) value = std::rand();
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaMalloc(&values, kCount * sizeof(unsigned)));
  CHECK(cudaMemcpy(values, start.data(), kCount * sizeof(unsigned), cudaMemcpyDefault));

  for (int round = 0; round < 10; ++round) launch_all(stream, values, major >= 9);
  print_checksum("stream", stream, values);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  size_t nodes = 0;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch_all(stream, values, major >= 9);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  for (int replay = 0; replay < 20; ++replay) CHECK(cudaGraphLaunch(executable, stream));
  print_checksum("graph", stream, values);
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  std::printf("nodes %zu\n", nodes);
}
