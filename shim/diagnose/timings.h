// Tells a loop that skips the times which are not ready from a program that forgot to wait.
#pragma once

#include "stack/stack.h"

namespace cudatrace::diagnose {

// The call at `stack` has got the time between two events.
void time_obtained(StackId stack);
bool has_obtained_time(StackId stack);

}  // namespace cudatrace::diagnose
