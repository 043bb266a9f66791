// Runs the steps of a crash's report, each of which may itself crash, or wait for a lock that is never freed.
#pragma once

#include <functional>

namespace cudatrace::diagnose {

// Leaves the step where it is, without unwinding, if it crashes or its time runs out. Does not run it if no
// timer can be had. SIGABRT and the faults must be unblocked, and lead to give_up_attempt().
void attempt(int seconds, const std::function<void()>& step);
// For the signal handler. Returns only if no attempt is under way.
void give_up_attempt();

}  // namespace cudatrace::diagnose
