// The one thread that cudatrace starts. It looks for hangs and answers `cudatrace status`.
#pragma once

namespace cudatrace::instrument {

// Call before cuInit, which can hang too.
void start_watchdog();
// Call if CUDA could not start: a process without CUDA keeps no thread of ours.
void stop_watchdog();
// Call at exit, so that it can say that a wait which it reported has ended.
void let_watchdog_finish();

}  // namespace cudatrace::instrument
