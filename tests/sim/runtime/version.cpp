// What differs between cudart 12 and 13: the version, and a call whose signature changed under one name.
#include "runtime.h"

const int sim::kRuntimeVersion = SIM_RUNTIME_VERSION;

#if SIM_RUNTIME_VERSION >= 13000

cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                              cudaGraphEdgeData* data, size_t* count) {
  FORWARD(cuGraphGetEdges, graph, from, to, reinterpret_cast<CUgraphEdgeData*>(data), count);
}

#else

cudaError_t get_edges(cudaGraph_t, cudaGraphNode_t*, cudaGraphNode_t*, size_t*) __asm__("cudaGraphGetEdges");

cudaError_t get_edges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, size_t* count) {
  FORWARD(cuGraphGetEdges, graph, from, to, nullptr, count);
}

#endif
