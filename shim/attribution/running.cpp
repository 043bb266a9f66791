#include "attribution/running.h"

#include <algorithm>
#include <map>

namespace cudatrace::attribution {
namespace {

using state::Ordering;
using state::Start;
using state::StreamId;
using state::StreamView;
using state::Tick;

constexpr Tick kNever = UINT64_MAX;

// For each stream, the tick after which nothing that was queued there can have started.
std::map<StreamId, Tick> find_barriers(std::span<const StreamView> streams) {
  std::map<StreamId, Tick> barriers;
  for (const StreamView& stream : streams) {
    // Only a count or a marker proves anything: work without one may have finished long ago.
    const auto first = std::ranges::find_if(stream.unfinished, &state::QueuedWork::is_followed);
    barriers[stream.id] = first != stream.unfinished.end() ? first->work.ended : kNever;
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (const StreamView& stream : streams) {
      for (const state::EventWait& wait : stream.waits) {
        const auto source = barriers.find(wait.event.stream);
        if (source == barriers.end() || source->second > wait.event.tick || wait.ended >= barriers[stream.id])
          continue;
        barriers[stream.id] = wait.ended;
        changed = true;
      }
    }
  }
  return barriers;
}

// A counter, unlike a marker, does not hold a dependent launch back. This is the tick after which none of
// those can have started either, given that nothing else can have after `barrier`.
Tick end_of_overlap(const StreamView& stream, Tick barrier) {
  if (std::ranges::none_of(stream.unfinished, [&](const state::QueuedWork& each) {
        return each.count && each.work.began <= barrier;
      }))
    return barrier;
  Tick end = kNever;
  for (const auto& [work, marker, count] : stream.unfinished) {
    const bool held = work.start == Start::no || (count && !work.overlaps && work.began > barrier);
    if (marker || held) end = std::min(end, work.ended);
  }
  return end;
}

// Which nodes cannot have started, because a marker before them has not been written.
std::vector<bool> held_back(const state::GraphPlan& plan, const std::vector<bool>& unmarked) {
  std::vector<bool> held(plan.nodes.size());
  std::vector<std::uint32_t> fresh;
  const auto hold = [&](std::uint32_t index) {
    if (!held[index]) fresh.push_back(index);
    held[index] = true;
  };
  for (std::size_t i = 0; plan.marks && i < plan.nodes.size(); ++i) {
    for (const state::GraphEdge& edge : plan.nodes[i]->successors) {
      if (unmarked[i] && !edge.overlaps) hold(edge.to);
    }
  }
  while (!fresh.empty()) {
    const std::uint32_t index = fresh.back();
    fresh.pop_back();
    for (const state::GraphEdge& edge : plan.nodes[index]->successors) hold(edge.to);
  }
  return held;
}

// A replay begins by clearing its marks. Until then they are all set, from the replay before, and
// that reads rightly: no node of this one is running.
void add_running_nodes(const StreamView& stream, const state::Work& replay, std::vector<Running>& running) {
  const state::GraphPlan& plan = *replay.graph;
  std::vector<bool> unmarked(plan.nodes.size());
  for (std::size_t i = 0; i < plan.nodes.size(); ++i) {
    unmarked[i] = plan.nodes[i]->gets_marker() && (!plan.marks || plan.marks->read(i) == 0);
  }
  const std::vector<bool> held = held_back(plan, unmarked);
  for (std::size_t i = 0; i < plan.nodes.size(); ++i) {
    if (unmarked[i] && !held[i]) running.push_back({&stream, &replay, plan.nodes[i].get(), i});
  }
}

}  // namespace

bool waits_implicitly(const StreamView& later, const StreamView& earlier) {
  return later.context == earlier.context &&
         ((later.ordering == Ordering::legacy && earlier.ordering == Ordering::blocking) ||
          (later.ordering == Ordering::blocking && earlier.ordering == Ordering::legacy));
}

std::set<StreamId> holding_up(StreamId awaited, std::span<const StreamView> streams) {
  const std::map<StreamId, Tick> barriers = find_barriers(streams);
  std::set<StreamId> found;
  for (std::vector<StreamId> fresh = {awaited}; !fresh.empty();) {
    const auto stream = std::ranges::find(streams, fresh.back(), &StreamView::id);
    fresh.pop_back();
    if (stream == streams.end() || !found.insert(stream->id).second) continue;
    for (const state::EventWait& wait : stream->waits) {
      const auto source = barriers.find(wait.event.stream);
      if (source != barriers.end() && source->second <= wait.event.tick) fresh.push_back(source->first);
    }
    for (const StreamView& other : streams) {
      if (waits_implicitly(*stream, other)) fresh.push_back(other.id);
    }
  }
  return found;
}

std::vector<Running> find_started(std::span<const StreamView> streams) {
  const std::map<StreamId, Tick> barriers = find_barriers(streams);
  std::vector<Running> started;
  for (const StreamView& stream : streams) {
    if (stream.unfinished.empty()) continue;
    Tick barrier = barriers.at(stream.id);
    for (const StreamView& other : streams) {
      if (waits_implicitly(stream, other)) barrier = std::min(barrier, barriers.at(other.id));
    }
    const Tick overlap_end = end_of_overlap(stream, barrier);
    for (const auto& [work, marker, count] : stream.unfinished) {
      const bool may_overlap = work.overlaps && work.start != Start::no && work.began <= overlap_end;
      if (work.began <= barrier || may_overlap || work.start == Start::yes)
        started.push_back({&stream, &work});
    }
  }
  return started;
}

std::vector<Running> find_running(std::span<const StreamView> streams) {
  std::vector<Running> running;
  for (const Running& each : find_started(streams)) {
    if (each.queued->graph && !each.queued->graph->nodes.empty()) {
      add_running_nodes(*each.stream, *each.queued, running);
    } else {
      running.push_back(each);
    }
  }
  return running;
}

}  // namespace cudatrace::attribution
