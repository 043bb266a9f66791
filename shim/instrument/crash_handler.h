// The handler that stands in for the default action of the signals that a crash raises, and only for that.
#pragma once

#include <csignal>

#include "diagnose/crash.h"

namespace cudatrace::instrument {

// For a process that has begun to use CUDA.
void watch_for_crashes(diagnose::CallReader* read_call);
// Gives the calling thread a stack for signals, if it has none, so that an overflow can be reported.
void watch_this_thread();
// For a forked child, which has not used CUDA.
void stop_watching_for_crashes();
// Holds back a thread that would end the process in another way while a crash is being reported.
void give_way_to_crash();

// The rest is for the hooks, and safe in signal handlers.
bool watches_for_crashes();
bool is_crash_handler(sighandler_t handler);
// What the handler has taken the place of.
struct sigaction default_action(int signal);
// Does nothing unless this is a crash's signal and its action is the default.
void stand_in_for_default(int signal);

}  // namespace cudatrace::instrument
