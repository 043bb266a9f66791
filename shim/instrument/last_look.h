// Faults that the program never collects.
#pragma once

#include "state/context.h"

namespace cudatrace::instrument {

// Waits briefly for the context's unfinished work, and reports a fault in it. Call before it goes.
void look_for_fault(state::Context& context);

// Arranges the same for every context at exit, before cudart and the driver shut down.
void look_again_at_exit();

}  // namespace cudatrace::instrument
