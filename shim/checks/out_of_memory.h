// out-of-memory: who holds the memory, and whether a retry made the failure harmless.
#pragma once

#include "checks/failure.h"

namespace cudatrace::checks {

// Returns false if the failure is of another kind. `earlier` is trouble that may have led to it.
bool report_out_of_memory(const Failure& failure, const std::vector<Related>& earlier);
// If this is the retry of an allocation that failed, that failure becomes a note.
void allocation_succeeded(std::uint64_t bytes, StackId stack);
// Publishes the failures that have waited this long for a retry.
void report_unretried_allocations(double seconds);

}  // namespace cudatrace::checks
