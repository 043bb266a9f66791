// Why CUDA cannot start.
#pragma once

#include "evidence/refusal.h"

namespace cudatrace::evidence {

// Does nothing unless the failure stops CUDA.
void add_start_verdict(Refusal& refusal);

// `requester` is about to open the driver. A static cudart that finds none fails where no hook sees it.
std::optional<Refusal> missing_driver(const std::string& requester);
// A cudart at `caller` asked for a function of this CUDA version. If the driver is too old for it, a static
// one gives up without a word.
std::optional<Refusal> outdated_driver(int version, const void* caller);

}  // namespace cudatrace::evidence
