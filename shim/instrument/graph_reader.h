// Reads one of the driver's graphs, with its child graphs, into a flat list.
#pragma once

#include <optional>

#include "state/graphs.h"

namespace cudatrace::instrument {

struct Edge {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  CUgraphEdgeData data{};

  bool overlaps() const { return data.type != CU_GRAPH_DEPENDENCY_TYPE_DEFAULT || data.from_port != 0; }
};

// A graph or a child graph. Nodes are known by their place in the flat list.
struct Subgraph {
  CUgraph handle = nullptr;
  std::optional<std::uint32_t> holder;  // the node of the parent that holds it
  std::vector<std::uint32_t> nodes;
  std::vector<Edge> edges;
};

struct GraphContents {
  std::vector<state::GraphNode> nodes;
  std::vector<CUgraphNode> handles;
  std::vector<Subgraph> subgraphs;  // children before their parents, so the whole graph is last
  std::string obstacle;             // why it cannot be instrumented; empty if it can
};

GraphContents read_graph(CUgraph graph, CUcontext context);

}  // namespace cudatrace::instrument
