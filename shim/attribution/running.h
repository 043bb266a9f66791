// Which work may be running, given the counters and markers, and the order that streams, events and graphs
// impose.
#pragma once

#include <set>
#include <span>

#include "state/graphs.h"
#include "state/stream.h"

namespace cudatrace::attribution {

// Work that has not finished and that nothing is known to hold back. It points into a StreamView.
// Its counter may yet say that it has not started: then it waits for something that cudatrace cannot follow.
struct Running {
  const state::StreamView* stream = nullptr;
  const state::Work* queued = nullptr;
  const state::GraphNode* node = nullptr;  // if `queued` is a replay whose nodes are known
  std::size_t node_index = 0;

  const state::Work& work() const { return node != nullptr ? node->work : *queued; }
};

std::vector<Running> find_running(std::span<const state::StreamView> streams);

// The same, with each replay as one piece.
std::vector<Running> find_started(std::span<const state::StreamView> streams);

// The streams whose unfinished work holds up all of `awaited`'s: itself, and those that it waits for.
std::set<state::StreamId> holding_up(state::StreamId awaited, std::span<const state::StreamView> streams);

// The default stream and the blocking streams of a context wait for each other's earlier work.
bool waits_implicitly(const state::StreamView& later, const state::StreamView& earlier);

}  // namespace cudatrace::attribution
