// What is in the program's graphs, and where each node came from.
#pragma once

#include <string>

#include "state/library_call.h"
#include "state/marker_memory.h"
#include "state/work.h"

namespace cudatrace::state {

struct GraphEdge {
  std::uint32_t to = 0;
  bool overlaps = false;  // programmatic: the later node may start while the earlier one runs

  bool operator==(const GraphEdge&) const = default;
};

struct GraphNode {
  Work work;  // `stack` is where it was captured or added, and `began` when it got its arguments
  StackId edited_at = StackId::none;
  std::vector<GraphEdge> successors;
  bool captured = true;  // false if a call added it

  bool gets_marker() const { return work.kind != WorkKind::none; }
};

// An executable graph as one replay sees it. A child graph's nodes come just before the node that
// holds it. Edits make a new plan, since a replay in flight keeps the old values.
struct GraphPlan {
  std::vector<std::shared_ptr<const GraphNode>> nodes;
  std::shared_ptr<MarkerWords> marks;  // a word for each node; null if the graph runs as it is
  std::string doubt;                   // why there are no marks, or why the nodes may be out of date
};

struct NodeOrigin {
  StackId stack = StackId::none;
  const char* call = "";
  std::uint64_t launch = 0;
  Tick tick = 0;
  StackId edited_at = StackId::none;
  bool captured = true;
  CUfunction function = nullptr;
  std::shared_ptr<const LibraryRecord> library;
};

void set_origin(CUgraphNode node, const NodeOrigin& origin);
NodeOrigin origin_of(CUgraphNode node);
// A kernel of the graph or its children whose code has been unloaded, or null. The driver is not asked about
// it.
CUfunction dead_kernel_in(CUgraph graph);
// These two reach into child graphs.
void copy_origins(CUgraph original, CUgraph clone);
void forget_origins(CUgraph graph);

std::vector<CUgraphNode> nodes_of(CUgraph graph);
// Null if the node holds no graph.
CUgraph child_of(CUgraphNode node);
// The nodes that the next work on a capturing stream would depend on.
std::vector<CUgraphNode> capture_front(CUstream stream);

}  // namespace cudatrace::state
