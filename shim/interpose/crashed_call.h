// The intercepted call that a thread has crashed in.
#pragma once

#include "explain/host_crash.h"

namespace cudatrace::interpose {

// Adds the call that this thread is inside, if any, and a dead handle among its arguments.
void read_crashed_call(std::uintptr_t stack_pointer, explain::Crash& crash);

}  // namespace cudatrace::interpose
