#include "instrument/marked_graph.h"

#include <algorithm>
#include <set>

#include "driver/driver.h"

namespace cudatrace::instrument {
namespace {

constexpr CUgraphEdgeData kProgrammatic{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};

bool is_chain(const Subgraph& subgraph) {
  std::set<std::uint32_t> sources;
  std::set<std::uint32_t> targets;
  for (const Edge& edge : subgraph.edges) {
    if (!sources.insert(edge.from).second || !targets.insert(edge.to).second) return false;
  }
  return subgraph.edges.size() + 1 >= subgraph.nodes.size();
}

}  // namespace

class MarkedGraph::Builder {
 public:
  Builder(MarkedGraph& result, const GraphContents& contents, const state::Context& context,
          const state::MarkerWords& words, std::optional<std::size_t> first_word)
      : result_(result),
        contents_(contents),
        context_(context),
        words_(words),
        first_word_(first_word.value_or(0)),
        is_chain_(std::ranges::all_of(contents.subgraphs, is_chain)),
        is_whole_(!first_word && contents.subgraphs.size() == 1),
        markers_(contents.nodes.size()),
        predecessors_(contents.nodes.size()),
        overlapped_(contents.nodes.size()) {}

  // Parents come before their children, whose clones are found through them.
  bool mark_all() {
    result_.copies_.resize(contents_.nodes.size());
    for (auto each = contents_.subgraphs.rbegin(); each != contents_.subgraphs.rend() && ok_; ++each) {
      mark(*each, each->holder ? state::child_of(result_.copies_[*each->holder]) : result_.handle_);
    }
    return ok_;
  }

  bool clear_first() {
    constexpr unsigned kThreads = 256;
    CUgraphNode clear = add_kernel(result_.handle_, context_.clear_kernel, 1, kThreads, 0,
                                   static_cast<unsigned>(contents_.nodes.size()));
    for (const std::uint32_t place : contents_.subgraphs.back().nodes) {
      if (predecessors_[place] == 0) add_edge(result_.handle_, clear, result_.copies_[place], {});
    }
    return ok_;
  }

 private:
  void mark(const Subgraph& subgraph, CUgraph clone) {
    for (const Edge& edge : subgraph.edges) {
      ++predecessors_[edge.to];
      if (edge.overlaps()) overlapped_[edge.from] = true;
    }
    for (const std::uint32_t place : subgraph.nodes) {
      CUgraphNode original = contents_.handles[place];
      CUgraphNode& copy = result_.copies_[place];
      expect(CT_DRIVER(cuGraphNodeFindInClone)(&copy, original, clone));
      if (!ok_) return;
      result_.originals_[copy] = original;
      if (!contents_.nodes[place].gets_marker()) continue;
      markers_[place] = add_marker(clone, place);
      result_.originals_[markers_[place]] = original;
    }
    for (const Edge& edge : subgraph.edges) {
      // Where the program lets two kernels overlap, the first one's marker stays on a branch.
      if (ok_ && markers_[edge.from] != nullptr && !edge.overlaps()) route_through_marker(clone, edge);
    }
  }

  // Beside other work, it takes more blocks to reach every multiprocessor. One that runs alone may be
  // launched early and wait on the GPU, where it can be in nobody's way. A child may be replaced, and the new
  // one's edges must then match, so only a graph without children has such markers.
  CUgraphNode add_marker(CUgraph clone, std::size_t place) {
    const bool alone = is_chain_ && !overlapped_[place];
    const bool early = alone && is_whole_ && context_.programmatic_launch &&
                       contents_.nodes[place].work.kind == WorkKind::kernel;
    CUgraphNode marker =
        add_kernel(clone, context_.mark_kernel, context_.multiprocessors * (alone ? 1 : 2), 1, place, 1);
    add_edge(clone, result_.copies_[place], marker, early ? kProgrammatic : CUgraphEdgeData{});
    return marker;
  }

  // A kernel can start as soon as the marker has been stored, rather than when the marker kernel has
  // ended. The program's own edge then stays, so that it still sees all that its predecessor wrote.
  void route_through_marker(CUgraph clone, const Edge& edge) {
    CUgraphNode from = result_.copies_[edge.from];
    CUgraphNode to = result_.copies_[edge.to];
    if (context_.programmatic_launch && predecessors_[edge.to] == 1 &&
        contents_.nodes[edge.to].work.kind == WorkKind::kernel) {
      add_edge(clone, markers_[edge.from], to, kProgrammatic);
      return;
    }
    expect(CT_DRIVER(cuGraphRemoveDependencies)(clone, &from, &to, &edge.data, 1));
    add_edge(clone, markers_[edge.from], to, {});
  }

  CUgraphNode add_kernel(CUgraph graph, CUfunction function, unsigned blocks, unsigned threads,
                         std::size_t place, unsigned value) {
    CUdeviceptr word = words_.address(first_word_ + place);
    unsigned multiprocessors = context_.multiprocessors;  // only the marker kernel takes this
    std::array<void*, 3> arguments = {&word, &value, &multiprocessors};
    const CUDA_KERNEL_NODE_PARAMS parameters{function, blocks, 1, 1, threads, 1, 1, 0, arguments.data()};
    CUgraphNode node = nullptr;
    expect(CT_DRIVER(cuGraphAddKernelNode)(&node, graph, nullptr, 0, &parameters));
    return node;
  }

  void add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to, const CUgraphEdgeData& data) {
    expect(CT_DRIVER(cuGraphAddDependencies)(graph, &from, &to, &data, 1));
  }

  void expect(CUresult result) { ok_ = ok_ && result == CUDA_SUCCESS; }

  MarkedGraph& result_;
  const GraphContents& contents_;
  const state::Context& context_;
  const state::MarkerWords& words_;
  std::size_t first_word_;
  bool is_chain_;
  bool is_whole_;  // it has no child, and is none
  std::vector<CUgraphNode> markers_;
  std::vector<unsigned> predecessors_;
  std::vector<bool> overlapped_;  // by a successor
  bool ok_ = true;
};

std::unique_ptr<MarkedGraph> MarkedGraph::make(const GraphContents& contents, const state::Context& context,
                                               const state::MarkerWords& words,
                                               std::optional<std::size_t> first_word) {
  if (!contents.obstacle.empty() || first_word.value_or(0) + contents.nodes.size() > words.size())
    return nullptr;
  std::unique_ptr<MarkedGraph> result(new MarkedGraph());
  result->context_ = context.shared_from_this();
  if (CT_DRIVER(cuGraphClone)(&result->handle_, contents.subgraphs.back().handle) != CUDA_SUCCESS)
    return nullptr;
  Builder builder(*result, contents, context, words, first_word);
  if (!builder.mark_all() || (!first_word && !builder.clear_first())) return nullptr;
  return result;
}

MarkedGraph::~MarkedGraph() {
  // Whether a graph outlives its context is not documented.
  if (handle_ != nullptr && !context_->ended) CT_DRIVER(cuGraphDestroy)(handle_);
}

CUgraphNode MarkedGraph::original_of(CUgraphNode node) const {
  const auto found = originals_.find(node);
  return found != originals_.end() ? found->second : nullptr;
}

}  // namespace cudatrace::instrument
