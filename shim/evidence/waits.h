// Gathers the evidence of a wait that has gone on too long.
#pragma once

#include "attribution/running.h"
#include "explain/events.h"
#include "state/thread.h"

namespace cudatrace::evidence {

explain::StuckWork gather_stuck_work(std::vector<attribution::Running> stuck,
                                     std::span<const state::StreamView> streams,
                                     const std::vector<state::ThreadView>& waiters, double seconds);
explain::StuckCall gather_stuck_call(const state::ThreadView& thread, double seconds);

}  // namespace cudatrace::evidence
