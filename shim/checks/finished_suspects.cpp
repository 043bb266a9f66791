#include "checks/finished_suspects.h"

#include <algorithm>

namespace cudatrace::checks {
namespace {

using state::StreamView;

// A bad store, or tensor memory that was not freed. After any other fault the kernel cannot go on to its end.
constexpr std::array kOutlastingFaults = {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                          CUDA_ERROR_INVALID_ADDRESS_SPACE, CUDA_ERROR_TENSOR_MEMORY_LEAK};

// A proof clears its own node and all that had to end before that one began.
void add_unproven_nodes(const StreamView& stream, const state::Work& replay, std::vector<Running>& found) {
  const state::GraphPlan& plan = *replay.graph;
  std::vector<std::vector<std::uint32_t>> predecessors(plan.nodes.size());
  std::vector<std::uint32_t> fresh;
  for (std::uint32_t i = 0; i < plan.nodes.size(); ++i) {
    if (plan.marks->read_proof(i) != 0) fresh.push_back(i);
    for (const state::GraphEdge& edge : plan.nodes[i]->successors) {
      if (!edge.overlaps) predecessors[edge.to].push_back(i);
    }
  }
  std::vector<bool> cleared(plan.nodes.size());
  while (!fresh.empty()) {
    const std::uint32_t index = fresh.back();
    fresh.pop_back();
    if (!cleared[index]) fresh.insert(fresh.end(), predecessors[index].begin(), predecessors[index].end());
    cleared[index] = true;
  }
  for (std::size_t i = 0; i < plan.nodes.size(); ++i) {
    if (!cleared[i] && plan.marks->read(i) != 0 && plan.nodes[i]->work.kind == state::WorkKind::kernel)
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

bool may_have_met(const Running& running, const StreamView& stream, const state::Work& work) {
  return running.stream != &stream && running.stream->context == stream.context &&
         running.queued->began < work.seen_finished && !waits_implicitly(*running.stream, stream) &&
         !waited_for(*running.stream, running.queued->began, stream, work);
}

// Programmatic dependent launches that may have run beside some of `running`, on another stream. Newest
// first. While that work is stuck on the halted multiprocessor, even a stream write can get past their fault.
std::vector<Running> find_finished_beside(std::span<const Running> running,
                                          std::span<const StreamView> streams) {
  std::vector<Running> found;
  for (const StreamView& stream : streams) {
    for (const state::Work& work : stream.finished) {
      const auto met = [&](const Running& each) { return may_have_met(each, stream, work); };
      if (work.overlaps && std::ranges::any_of(running, met)) found.push_back({&stream, &work});
    }
  }
  std::ranges::sort(found, std::greater(), [](const Running& each) { return each.queued->ended; });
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

void add_finished_suspects(int fault, std::span<const StreamView> streams, std::vector<Running>& suspects) {
  if (std::ranges::count(kOutlastingFaults, fault) == 0) return;
  const std::vector<Running> beside = find_finished_beside(suspects, streams);
  std::ranges::copy(find_unproven(streams), std::back_inserter(suspects));
  for (const Running& each : beside) {
    const auto same = [&](const Running& other) { return other.queued->ended == each.queued->ended; };
    if (std::ranges::none_of(suspects, same)) suspects.push_back(each);
  }
}

}  // namespace cudatrace::checks
