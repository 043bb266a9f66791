// The program's executable graphs. Each is made from a marked clone where that is possible.
#pragma once

#include "instrument/marked_graph.h"

namespace cudatrace::instrument {

// A graph of the program's, and what the driver is given in its place.
struct StandIn {
  GraphContents contents;
  std::shared_ptr<state::Context> context;
  std::shared_ptr<state::MarkerWords> marks;
  std::unique_ptr<MarkedGraph> marked;  // null if the graph goes as it is

  CUgraph handle() const { return marked ? marked->handle() : contents.subgraphs.back().handle; }
  void run_as_it_is(std::string reason);
};

// As in the driver, calls on one executable graph must not overlap, except for launches.
class Executable {
 public:
  static std::unique_ptr<StandIn> prepare(CUgraph graph, bool launched_from_device);
  explicit Executable(StandIn&& first);

  // The driver accepts only an update of the same shape, so it needs the same markers.
  std::unique_ptr<StandIn> prepare_update(CUgraph graph) const;
  void update(StandIn&& next);

  // The program names nodes by their handles in the graph that it instantiated.
  CUgraphNode driver_node(CUgraphNode node) const;
  void edit(CUgraphNode node, std::optional<state::Work> kernel, StackId stack);
  std::unique_ptr<StandIn> prepare_child(CUgraphNode node, CUgraph child) const;
  void replace_child(CUgraphNode node, StandIn&& child, StackId stack);

  // Null unless this was instantiated from `graph`.
  std::unique_ptr<MarkedGraph> release_clone_of(CUgraph graph);

  state::Work next_replay();
  std::shared_ptr<const state::GraphPlan> plan();
  const state::Context* context() const { return context_.get(); }

 private:
  // Where the nodes of a holder's child begin.
  std::optional<std::size_t> first_inside(CUgraphNode holder) const;
  state::GraphPlan& plan_to_change();

  std::shared_ptr<state::Context> context_;
  CUgraph source_;
  std::unique_ptr<MarkedGraph> marked_;
  std::unordered_map<CUgraphNode, std::size_t> places_;
  std::unordered_map<CUgraphNode, std::size_t> first_inside_;
  bool reordered_ = false;  // an update listed the nodes in another order, so `places_` is unsure

  mutable std::mutex mutex_;
  std::shared_ptr<state::GraphPlan> plan_;
  bool plan_replayed_ = false;
  std::uint64_t replays_ = 0;
};

void add_executable(CUgraphExec handle, StandIn&& stand_in);
std::shared_ptr<Executable> find_executable(CUgraphExec handle);
void remove_executable(CUgraphExec handle);
// A clone only translates its graph's node handles, and would keep that graph's user objects alive.
void release_clones_of(CUgraph graph);
void remove_executables_of(const state::Context& context);

}  // namespace cudatrace::instrument
