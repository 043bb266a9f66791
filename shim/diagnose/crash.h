// The last diagnosis of a process that is dying of a signal.
#pragma once

#include "explain/host_crash.h"
#include "processor/signal_frame.h"

namespace cudatrace::diagnose {

using CallReader = void(std::uintptr_t stack_pointer, explain::Crash& crash);

// The sum of the limits on its steps.
constexpr int kLongestReportSeconds = 26;

// Call on the crashed thread, with the frame of a handler that has SA_SIGINFO. See attempts.h for the rest.
void report_crash(const ucontext_t* context, CallReader* read_call);

}  // namespace cudatrace::diagnose
