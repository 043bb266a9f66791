// hang and slow-jit: what a wait that has gone on too long is waiting for.
#pragma once

#include "checks/running.h"
#include "report/finding.h"
#include "state/thread.h"

namespace cudatrace::checks {

// `stuck` has been running for `seconds`, and `waiters` have been inside CUDA for about as long.
Finding explain_stuck_work(const std::vector<Running>& stuck, std::span<const state::StreamView> streams,
                           const std::vector<state::ThreadView>& waiters, double seconds);
// A call has not returned, and no GPU work is to blame.
Finding explain_stuck_call(const state::ThreadView& thread, double seconds);

}  // namespace cudatrace::checks
