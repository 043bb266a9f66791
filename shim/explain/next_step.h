// The next step of a hunt, as a command to paste, where the evidence of a fault has run out. The steps are a
// snapshot, its replay, the guard and compute-sanitizer; one that this run has taken or cannot take is passed
// over. tools/log/redact.cpp knows how the commands begin.
#pragma once

#include "explain/suspects.h"

namespace cudatrace::explain {

// The kernel is known, but not where in it the fault lies.
std::string step_to_line(const Fault& fault, const Work& work);
// The line is known, but not where the bad value came from. It follows a sentence, and may be empty.
std::string step_to_origin(const Fault& fault);
// One of several suspects has a cause. It follows a sentence, and may be empty.
std::string step_to_proof(const Fault& fault, const Work& likeliest);
// The kernel is not known.
std::string step_to_kernel(const Fault& fault, const std::vector<Suspicion>& ranked);

}  // namespace cudatrace::explain
