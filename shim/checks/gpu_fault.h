// gpu-fault: an asynchronous error, pinned on the work that raised it.
#pragma once

#include "checks/failure.h"

namespace cudatrace::checks {

// Reports a fault once, however many calls fail after it. `noticed` is the call that returned the
// error, or null if cudatrace found it by itself.
void report_fault(int code, const Failure* noticed);
// The finding that already covers every context, or none.
FindingNumber standing_fault();

}  // namespace cudatrace::checks
