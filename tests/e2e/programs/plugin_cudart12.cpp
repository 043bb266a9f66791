// A library that was built against cudart 12. It declares what it uses, since CUDA 13's headers differ.
#include <cstddef>

extern "C" {

int cudaRuntimeGetVersion(int* version);
int cudaSetDevice(int device);
int cudaGraphCreate(void** graph, unsigned flags);
int cudaGraphAddEmptyNode(void** node, void* graph, void* const* dependencies, std::size_t count);
int cudaGraphGetEdges(void* graph, void** from, void** to, std::size_t* count);  // 13 has a fifth parameter

int plugin_runtime_version() {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  return version;
}

// A tail call when optimised, so that the return address is not in this library.
[[gnu::optimize("O2")]] int plugin_set_device(int device) { return cudaSetDevice(device); }

long plugin_count_edges() {
  void *graph = nullptr, *first = nullptr, *second = nullptr;
  std::size_t count = 0;
  cudaGraphCreate(&graph, 0);
  cudaGraphAddEmptyNode(&first, graph, nullptr, 0);
  cudaGraphAddEmptyNode(&second, graph, &first, 1);
  cudaGraphGetEdges(graph, nullptr, nullptr, &count);
  return static_cast<long>(count);
}

}  // extern "C"
