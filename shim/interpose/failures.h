// Turns a failed call into one Failure, and has it diagnosed.
#pragma once

#include "base/guard.h"
#include "interpose/call.h"

namespace cudatrace::interpose {

void handle_failure(Call& call);
// Tells the diagnosis of a call that may be the retry of a failure.
void follow_success(const Call& call);

// Whether this thread holds something for the outermost call: an inner failure, or the driver's words.
CT_THREAD_LOCAL inline bool failure_pending = false;
void forget_inner_failure();

// Subscribes to the driver's log, which CUDA 12.9 and later have. It gives the reason for a failure,
// and is the only sign of the errors that a static cudart raises by itself.
void listen_to_driver();

}  // namespace cudatrace::interpose
