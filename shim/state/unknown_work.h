// Work that has no record, because it may have come through a function of the driver that we do not know.
#pragma once

#include <atomic>

#include "state/work.h"

namespace cudatrace::state {

// The stub of such a function sets both, in assembly, because it must leave every register alone.
extern "C" [[gnu::visibility("hidden")]] std::atomic<bool> ct_unknown_called;  // since the last wait for all
extern "C" [[gnu::visibility("hidden")]] std::atomic<bool> ct_unknown_ever_called;

// Whether the program may have called one, which may have begun a capture or edited a graph.
inline bool unknown_calls_possible() { return ct_unknown_ever_called.load(std::memory_order_relaxed); }

// Such work may have been queued just now.
void note_unknown_work();
// The program can queue work at any time from now on, without passing through a stub.
void note_unseen_calls();
// Names a function that calls note_unseen_calls() if a library that was loaded lately gives cause to.
void set_library_check(void (*check)());

// Brackets a wait for all work of the only context.
void all_work_awaited();
void all_work_finished(Tick awaited);

bool unknown_work_possible();

}  // namespace cudatrace::state
