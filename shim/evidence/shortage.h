// Who holds the memory when an allocation fails.
#pragma once

#include "evidence/refusal.h"

namespace cudatrace::evidence {

// Sets `shortage` to what is true only at this moment: an allocator is about to free its cache.
void measure_shortage(Refusal& refusal);
// Adds what takes long: the lines, the tensors and other processes.
void complete_shortage(Refusal& refusal);

}  // namespace cudatrace::evidence
