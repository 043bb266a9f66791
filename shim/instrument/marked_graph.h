// A clone of a graph with a marker kernel after each node. The program's own graph is never changed.
#pragma once

#include <unordered_map>

#include "instrument/graph_reader.h"
#include "state/context.h"

namespace cudatrace::instrument {

class MarkedGraph {
 public:
  // Node i writes word `first_word + i`. A whole graph also clears its words when a replay begins; a
  // replacement for a child graph does not. Null if the driver refuses any step.
  static std::unique_ptr<MarkedGraph> make(const GraphContents& contents, const state::Context& context,
                                           const state::MarkerWords& words,
                                           std::optional<std::size_t> first_word = {});
  ~MarkedGraph();
  MarkedGraph(const MarkedGraph&) = delete;
  MarkedGraph& operator=(const MarkedGraph&) = delete;

  CUgraph handle() const { return handle_; }
  // The clone of the node at this place in the contents.
  CUgraphNode copy_of(std::size_t place) const { return copies_[place]; }
  // The program's node for a node of the clone; for a marker, the node that it follows. Null if none.
  CUgraphNode original_of(CUgraphNode node) const;

 private:
  class Builder;
  MarkedGraph() = default;

  std::shared_ptr<const state::Context> context_;
  CUgraph handle_ = nullptr;
  std::vector<CUgraphNode> copies_;
  std::unordered_map<CUgraphNode, CUgraphNode> originals_;
};

}  // namespace cudatrace::instrument
