#include "instrument/executables.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/options.h"
#include "base/per_process.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"

namespace cudatrace::instrument {
namespace {

struct Executables {
  std::mutex mutex;
  std::unordered_map<CUgraphExec, std::shared_ptr<Executable>> by_handle;
};

constinit PerProcess<Executables> executables;

bool is_kernel(const state::GraphNode& node) { return node.work.kind == WorkKind::kernel; }

std::shared_ptr<state::GraphPlan> plan_of(StandIn& stand_in) {
  auto plan = std::make_shared<state::GraphPlan>();
  for (state::GraphNode& node : stand_in.contents.nodes)
    plan->nodes.push_back(std::make_shared<state::GraphNode>(std::move(node)));
  if (stand_in.marked) plan->marks = stand_in.marks;
  plan->doubt = stand_in.contents.obstacle;
  return plan;
}

// A stand-in for `graph` that marks the given words, if there are any.
std::unique_ptr<StandIn> stand_in_for(CUgraph graph, const std::shared_ptr<state::Context>& context,
                                      const std::shared_ptr<state::MarkerWords>& marks,
                                      std::optional<std::size_t> first_word) {
  auto result = std::make_unique<StandIn>(
      StandIn{read_graph(graph, context ? context->handle : nullptr), context, marks});
  if (!marks) return result;
  const driver::ContextScope scope(context->handle);
  // A graph of another size will be refused. It needs markers all the same, or it might happen to fit.
  if (const std::size_t needed = first_word.value_or(0) + result->contents.nodes.size();
      needed > marks->size()) {
    result->marks = marker_words(*context, needed);
  }
  if (result->marks)
    result->marked = MarkedGraph::make(result->contents, *context, *result->marks, first_word);
  return result;
}

}  // namespace

void StandIn::run_as_it_is(std::string reason) {
  marked.reset();
  if (contents.obstacle.empty()) contents.obstacle = std::move(reason);
}

std::unique_ptr<StandIn> Executable::prepare(CUgraph graph, bool launched_from_device) {
  auto result = stand_in_for(graph, track_context(driver::current_context()), nullptr, {});
  const auto& context = result->context;
  if (launched_from_device) {
    result->run_as_it_is("a graph that the device may launch cannot be given markers");
    if (context) context->launches_from_device = true;
  } else if (std::ranges::none_of(result->contents.nodes, is_kernel)) {
    // It would come to need a free multiprocessor, which a kernel that waits for its copies may never leave.
    result->run_as_it_is("a graph without kernels is given no markers");
  } else if (!options().marker_kernels) {
    result->run_as_it_is("CUDATRACE_MARKER_KERNELS is off, so the graph has no markers");
  } else if (!context || context->mark_kernel == nullptr) {
    result->run_as_it_is("the marker kernel could not be loaded, so the graph has no markers");
  } else if (result->contents.obstacle.empty()) {
    result->marks = marker_words(*context, result->contents.nodes.size());
    if (result->marks) result->marked = MarkedGraph::make(result->contents, *context, *result->marks);
    if (!result->marked) result->run_as_it_is("the driver would not clone the graph, so it has no markers");
  }
  return result;
}

Executable::Executable(StandIn&& first)
    : context_(first.context), source_(first.contents.subgraphs.back().handle), plan_(plan_of(first)) {
  marked_ = std::move(first.marked);
  const GraphContents& contents = first.contents;
  for (std::size_t place = 0; place < contents.handles.size(); ++place)
    places_[contents.handles[place]] = place;
  for (const Subgraph& child : contents.subgraphs) {
    if (!child.holder) continue;
    // A child that begins with a holder begins where that one's child does.
    std::size_t first_place = child.nodes.empty() ? *child.holder : child.nodes.front();
    if (const auto inner = first_inside(contents.handles[first_place])) first_place = *inner;
    first_inside_[contents.handles[*child.holder]] = first_place;
  }
}

std::optional<std::size_t> Executable::first_inside(CUgraphNode holder) const {
  const auto found = first_inside_.find(holder);
  return found != first_inside_.end() ? std::optional(found->second) : std::nullopt;
}

std::unique_ptr<StandIn> Executable::prepare_update(CUgraph graph) const {
  return stand_in_for(graph, context_, plan_->marks, {});
}

void Executable::update(StandIn&& next) {
  auto plan = plan_of(next);
  const std::lock_guard lock(mutex_);
  const auto same_edges = [](const auto& one, const auto& other) {
    return one->successors == other->successors;
  };
  // The driver pairs nodes by the order of their edges and, among roots, of their creation.
  reordered_ = reordered_ || !std::ranges::equal(plan->nodes, plan_->nodes, same_edges);
  if (!plan->marks && plan->doubt.empty()) plan->doubt = plan_->doubt;
  plan_ = std::move(plan);
  plan_replayed_ = false;
}

CUgraphNode Executable::driver_node(CUgraphNode node) const {
  const auto found = places_.find(node);
  return marked_ && found != places_.end() ? marked_->copy_of(found->second) : node;
}

state::GraphPlan& Executable::plan_to_change() {
  if (std::exchange(plan_replayed_, false)) plan_ = std::make_shared<state::GraphPlan>(*plan_);
  if (reordered_) plan_->doubt = "the graph was edited after an update that reordered its nodes";
  return *plan_;
}

void Executable::edit(CUgraphNode node, std::optional<state::Work> kernel, StackId stack) {
  const auto found = places_.find(node);
  const std::lock_guard lock(mutex_);
  state::GraphPlan& plan = plan_to_change();
  if (found == places_.end() || found->second >= plan.nodes.size() || reordered_) return;
  auto edited = std::make_shared<state::GraphNode>(*plan.nodes[found->second]);
  state::Work& work = edited->work;
  if (kernel) {
    work.kernel = kernel->kernel;
    work.shape = kernel->shape;
    for (const LaunchAttribute& each : work.attributes()) kernel->add_attribute(each);
    work.arguments = std::move(kernel->arguments);
    work.library_bytes = 0;
  }
  work.copy = {};
  work.began = state::next_tick();
  edited->edited_at = stack;
  plan.nodes[found->second] = std::move(edited);
}

std::unique_ptr<StandIn> Executable::prepare_child(CUgraphNode node, CUgraph child) const {
  const auto first = first_inside(node);
  return stand_in_for(child, context_, first ? plan_->marks : nullptr, first);
}

void Executable::replace_child(CUgraphNode node, StandIn&& child, StackId stack) {
  const auto first = first_inside(node);
  const std::lock_guard lock(mutex_);
  state::GraphPlan& plan = plan_to_change();
  auto& nodes = child.contents.nodes;
  if (!first || *first + nodes.size() > plan.nodes.size() || reordered_) return;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    // The driver demands the same nodes and edges, in the same order.
    auto& old = plan.nodes[*first + i];
    old = std::make_shared<state::GraphNode>(
        state::GraphNode{std::move(nodes[i].work), stack, old->successors});
  }
}

std::unique_ptr<MarkedGraph> Executable::release_clone_of(CUgraph graph) {
  return graph == source_ ? std::move(marked_) : nullptr;
}

std::shared_ptr<const state::GraphPlan> Executable::plan() {
  const std::lock_guard lock(mutex_);
  plan_replayed_ = true;
  return plan_;
}

state::Work Executable::next_replay() {
  const std::lock_guard lock(mutex_);
  plan_replayed_ = true;
  return {.kind = WorkKind::replay, .graph = plan_, .replay = ++replays_};
}

void add_executable(CUgraphExec handle, StandIn&& stand_in) {
  auto executable = std::make_shared<Executable>(std::move(stand_in));
  const std::lock_guard lock(executables->mutex);
  executables->by_handle[handle].swap(executable);
}

std::shared_ptr<Executable> find_executable(CUgraphExec handle) {
  const std::lock_guard lock(executables->mutex);
  const auto found = executables->by_handle.find(handle);
  return found != executables->by_handle.end() ? found->second : nullptr;
}

// Destroying an Executable calls the driver, so that happens outside the lock.
void remove_executable(CUgraphExec handle) {
  const auto removed = find_executable(handle);
  const std::lock_guard lock(executables->mutex);
  executables->by_handle.erase(handle);
}

void release_clones_of(CUgraph graph) {
  std::vector<std::unique_ptr<MarkedGraph>> released;
  const std::lock_guard lock(executables->mutex);
  for (const auto& [handle, executable] : executables->by_handle) {
    if (auto clone = executable->release_clone_of(graph)) released.push_back(std::move(clone));
  }
}

void remove_executables_of(const state::Context& context) {
  std::vector<std::shared_ptr<Executable>> removed;
  const std::lock_guard lock(executables->mutex);
  std::erase_if(executables->by_handle, [&](const auto& each) {
    if (each.second->context() == &context) removed.push_back(each.second);
    return each.second->context() == &context;
  });
}

}  // namespace cudatrace::instrument
