#include "attribution/finished_suspects.h"

#include <algorithm>
#include <set>

namespace cudatrace::attribution {
namespace {

using state::StreamView;

// A bad store, or tensor memory that was not freed. After any other fault the kernel cannot go on to its end.
constexpr std::array kOutlastingFaults = {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                          CUDA_ERROR_INVALID_ADDRESS_SPACE, CUDA_ERROR_TENSOR_MEMORY_LEAK};

// For each node, the edges that lead to it, turned round.
using Predecessors = std::vector<std::vector<state::GraphEdge>>;

Predecessors predecessors_in(const state::GraphPlan& plan) {
  Predecessors predecessors(plan.nodes.size());
  for (std::uint32_t i = 0; i < plan.nodes.size(); ++i) {
    for (const state::GraphEdge& edge : plan.nodes[i]->successors)
      predecessors[edge.to].push_back({i, edge.overlaps});
  }
  return predecessors;
}

// A proof clears its own node and all that had to end before that one began.
void add_unproven_nodes(const StreamView& stream, const state::Work& replay, std::vector<Running>& found) {
  const state::GraphPlan& plan = *replay.graph;
  const Predecessors predecessors = predecessors_in(plan);
  std::vector<std::uint32_t> fresh;
  for (std::uint32_t i = 0; i < plan.nodes.size(); ++i) {
    if (plan.marks->read_proof(i) != 0) fresh.push_back(i);
  }
  std::vector<bool> cleared(plan.nodes.size());
  while (!fresh.empty()) {
    const std::uint32_t index = fresh.back();
    fresh.pop_back();
    for (const state::GraphEdge& edge : predecessors[index]) {
      if (!cleared[index] && !edge.overlaps) fresh.push_back(edge.to);
    }
    cleared[index] = true;
  }
  for (std::size_t i = 0; i < plan.nodes.size(); ++i) {
    if (!cleared[i] && plan.marks->read(i) != 0 && plan.nodes[i]->work.kind == WorkKind::kernel)
      found.push_back({&stream, &replay, plan.nodes[i].get(), i});
  }
}

// Whether what `stream` began at `began` had to wait for `work`, through an event.
bool waited_for(const StreamView& stream, state::Tick began, const StreamView& source,
                const state::Work& work) {
  return std::ranges::any_of(stream.waits, [&](const state::EventWait& wait) {
    return wait.event.stream == source.id && wait.event.tick > work.ended && wait.ended < began;
  });
}

// An event waits for every multiprocessor, as a stream write does.
bool passed_by_event(const StreamView& source, const state::Work& work, std::span<const StreamView> streams) {
  return std::ranges::any_of(streams, [&](const StreamView& other) {
    return !other.finished.empty() && waited_for(other, other.finished.back().began, source, work);
  });
}

// The driver runs one replay of an executable graph at a time, whatever their streams.
bool replay_the_same(const state::Work& one, const state::Work& other) {
  return one.graph && other.graph && one.graph->marks && one.graph->marks == other.graph->marks;
}

// Whether `work` may have run beside some of `running` on another stream.
bool may_have_met(std::span<const Running> running, const StreamView& stream, const state::Work& work) {
  return std::ranges::any_of(running, [&](const Running& each) {
    return each.stream != &stream && !replay_the_same(*each.queued, work) &&
           each.stream->context == stream.context && each.queued->began < work.seen_finished &&
           !waits_implicitly(*each.stream, stream) &&
           !waited_for(*each.stream, each.queued->began, stream, work);
  });
}

// Which nodes had ended when `node` began: those with a path to it that is not all overlaps.
std::vector<bool> ended_before(const Predecessors& predecessors, std::uint32_t node) {
  std::vector<bool> reached(predecessors.size());
  std::vector<bool> ended(predecessors.size());
  for (std::vector<std::uint32_t> fresh = {node}; !fresh.empty();) {
    const std::uint32_t index = fresh.back();
    fresh.pop_back();
    for (const state::GraphEdge& edge : predecessors[index]) {
      const bool has_ended = ended[index] || !edge.overlaps;
      if (reached[edge.to] && (ended[edge.to] || !has_ended)) continue;
      reached[edge.to] = true;
      ended[edge.to] = has_ended;
      fresh.push_back(edge.to);
    }
  }
  return ended;
}

// Which nodes of `replay` may have run beside one of its running nodes.
std::vector<bool> beside_running_nodes(const state::Work& replay, std::span<const Running> running) {
  const Predecessors predecessors = predecessors_in(*replay.graph);
  std::set<std::uint32_t> nodes;
  for (const Running& each : running) {
    if (each.queued == &replay && each.node != nullptr) nodes.insert(each.node_index);
  }
  std::vector<bool> beside(predecessors.size());
  for (const std::uint32_t node : nodes) {
    // What ended before a node also ended before its successors, of which a long graph has thousands.
    if (std::ranges::any_of(predecessors[node], [&](const auto& edge) { return nodes.contains(edge.to); }))
      continue;
    const std::vector<bool> ended = ended_before(predecessors, node);
    for (std::size_t i = 0; i < beside.size(); ++i) beside[i] = beside[i] || !ended[i];
  }
  return beside;
}

// The programmatic dependent launches in a replay, the last first.
std::vector<Running> dependent_nodes(const StreamView& stream, const state::Work& replay) {
  const state::GraphPlan& plan = *replay.graph;
  const Predecessors predecessors = predecessors_in(plan);
  std::vector<Running> nodes;
  for (std::size_t i = plan.nodes.size(); i-- > 0;) {
    if (std::ranges::any_of(predecessors[i], &state::GraphEdge::overlaps))
      nodes.push_back({&stream, &replay, plan.nodes[i].get(), i});
  }
  return nodes;
}

// Programmatic dependent launches that may have run beside some of `running`, on another stream or branch.
// Newest first. While that work is stuck, even a stream write or a proof can get past their fault.
std::vector<Running> find_finished_beside(std::span<const Running> running,
                                          std::span<const StreamView> streams) {
  std::vector<Running> found;
  for (const Running& started : find_started(streams)) {
    const state::Work& replay = *started.queued;
    if (!replay.graph || !replay.graph->marks) continue;
    const bool met = may_have_met(running, *started.stream, replay);
    const std::vector<bool> beside = beside_running_nodes(replay, running);
    for (const Running& each : dependent_nodes(*started.stream, replay)) {
      if ((met || beside[each.node_index]) && replay.graph->marks->read(each.node_index) != 0)
        found.push_back(each);
    }
  }
  for (const StreamView& stream : streams) {
    for (const state::Work& work : stream.finished) {
      if (!may_have_met(running, stream, work)) continue;
      if (work.overlaps) found.push_back({&stream, &work});
      if (work.graph) std::ranges::copy(dependent_nodes(stream, work), std::back_inserter(found));
    }
  }
  std::ranges::stable_sort(found, std::greater(), [](const Running& each) { return each.queued->ended; });
  return found;
}

// Each stream's last finished kernel, if it may have run beside some of `running`.
std::vector<Running> find_last_beside(std::span<const Running> running, std::span<const StreamView> streams) {
  std::vector<Running> found;
  for (const StreamView& stream : streams) {
    const auto last = std::ranges::find(stream.finished.rbegin(), stream.finished.rend(), WorkKind::kernel,
                                        &state::Work::kind);
    if (last != stream.finished.rend() && may_have_met(running, stream, *last))
      found.push_back({&stream, &*last});
  }
  return found;
}

// A counter waits for a kernel's stores, but among dependent launches it can get past a multiprocessor's
// fault.
std::vector<Running> find_overlapped(std::span<const StreamView> streams) {
  std::vector<Running> found;
  for (const StreamView& stream : streams) {
    for (const state::Work& work : stream.overlapped) found.push_back({&stream, &work});
  }
  return found;
}

}  // namespace

std::vector<Running> find_unproven(std::span<const StreamView> streams) {
  std::vector<Running> found;
  for (const Running& each : find_started(streams)) {
    if (each.queued->graph && each.queued->graph->marks)
      add_unproven_nodes(*each.stream, *each.queued, found);
  }
  for (const StreamView& stream : streams) {
    for (const state::Work& work : stream.unproven) {
      if (!passed_by_event(stream, work, streams)) found.push_back({&stream, &work});
    }
  }
  return found;
}

Finished find_finished(int fault, std::span<const StreamView> streams, std::span<const Running> running) {
  Finished finished;
  if (std::ranges::count(kOutlastingFaults, fault) == 0) return finished;
  std::set<std::pair<state::Tick, const state::GraphNode*>> listed;
  const auto add = [&](std::vector<Running>& to, const std::vector<Running>& more) {
    for (const Running& each : more) {
      if (listed.emplace(each.queued->ended, each.node).second) to.push_back(each);
    }
  };
  add(finished.unproven, find_unproven(streams));
  add(finished.unproven, find_finished_beside(running, streams));
  add(finished.past_fence, find_last_beside(running, streams));
  add(finished.past_fence, find_overlapped(streams));
  return finished;
}

std::map<const state::Kernel*, std::uint64_t> count_finished(std::span<const StreamView> streams) {
  std::map<const state::Kernel*, std::uint64_t> counts;
  const auto count_nodes = [&](const state::GraphPlan& plan, bool all) {
    for (std::size_t i = 0; i < plan.nodes.size(); ++i)
      counts[plan.nodes[i]->work.kernel] += all || (plan.marks && plan.marks->read(i) != 0) ? 1 : 0;
  };
  for (const StreamView& stream : streams) {
    for (const state::Work& work : stream.finished)
      work.graph ? count_nodes(*work.graph, true) : void(++counts[work.kernel]);
  }
  for (const Running& each : find_started(streams)) {
    if (each.queued->graph) count_nodes(*each.queued->graph, false);
  }
  return counts;
}

}  // namespace cudatrace::attribution
