// Graphs as the program builds them. graph_exec.cpp runs them.
#pragma once

#include <span>

#include "launch.h"

struct CUgraph_st {};
struct CUgraphNode_st {};

namespace sim {

struct Graph;

struct Node : CUgraphNode_st {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  Graph* graph = nullptr;
  std::uint64_t id = 0;  // unlike the handle, never reused
  std::uint64_t cloned_from = 0;
  Work work;  // empty for an empty node and for a child graph
  Graph* child = nullptr;
  CUDA_KERNEL_NODE_PARAMS kernel{};
  std::vector<void*> argument_pointers;  // into `work`
};

struct Edge {
  CUgraphNode from;
  CUgraphNode to;
  CUgraphEdgeData data;
};

struct Graph : CUgraph_st {
  std::vector<Node*> nodes;
  std::vector<Edge> edges;
};

inline Graph& graph_at(CUgraph handle) { return lookup<Graph>(handle, CUDA_ERROR_INVALID_VALUE); }
inline Node& node_at(CUgraphNode handle) { return lookup<Node>(handle, CUDA_ERROR_INVALID_VALUE); }

Node& add_node(Graph& graph, CUgraphNodeType type, std::span<const CUgraphNode> dependencies);
void set_kernel(Node& node, const CUDA_KERNEL_NODE_PARAMS& parameters, Launch launch);
void destroy_graph(Graph& graph);

}  // namespace sim
