// What all calls that queue GPU work have in common: the record, the marker, and capture.
#pragma once

#include "interpose/call.h"
#include "state/startup.h"

namespace cudatrace::interpose {

void begin_work(Call& call, CUstream handle);
// `work` says what was queued. If the call failed, it counts only where `may_have_run` says so: a call
// that waits for its own work can return that work's fault.
void end_work(Call& call, CUstream handle, state::Work&& work, bool may_have_run = false);
// Call before end_work() if the call has waited for its own work, which then needs no record.
void end_finished_work(Call& call);

// Gives the call its launch number, unless cudart is about to try it again.
void count_launch(Call& call);
// Whether a launch returns only when its kernel has ended.
inline bool launches_block() { return state::startup() != nullptr && state::startup()->launches_block; }

}  // namespace cudatrace::interpose
