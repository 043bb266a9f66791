// Which allocations the user wants guarded, and the count of those that could not be.
#pragma once

#include "instrument/guard.h"

namespace cudatrace::instrument::guard {

// Applies the filters and the sampling rate, so ask once for each allocation.
bool is_chosen(const Request& request);
void count_guarded();
// The code at `caller` has made memory to map by itself. If that is a framework, its tensors lie there
// unguarded.
void count_mapped(const void* caller);
// Says in one line what ran unguarded, if anything did.
void tell_of_gaps();

}  // namespace cudatrace::instrument::guard
