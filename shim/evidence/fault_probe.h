// Asks the driver whether a fault has ended a context, at moments when that can do no harm.
#pragma once

#include "state/context.h"

namespace cudatrace::evidence {

// The fault's error, or 0. Empty if asking could break a capture.
std::optional<int> ask_for_fault(CUcontext context);
// The same for a thread that is not the program's. Gives 0 where it cannot ask.
int ask_for_fault_unless_ending(const state::Context& context);

// Call between listing a capture and beginning it.
void let_probes_finish();

// Lives across a call that may destroy a context, which the watchdog must not be asking at that moment.
struct ContextMayEnd {
  ContextMayEnd();
  ~ContextMayEnd();
  ContextMayEnd(const ContextMayEnd&) = delete;
  ContextMayEnd& operator=(const ContextMayEnd&) = delete;
};

}  // namespace cudatrace::evidence
