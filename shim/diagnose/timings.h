// Tells a loop that skips the times which are not ready from a program that forgot to wait.
#pragma once

#include "stack/stack.h"

namespace cudatrace::diagnose {

// This thread's call at `stack` has got the time between two events.
void time_obtained(StackId stack);

}  // namespace cudatrace::diagnose
