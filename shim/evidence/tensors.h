// Finds the tensor that an address belonged to.
#pragma once

#include "explain/evidence.h"
#include "state/work.h"

namespace cudatrace::evidence {

// Puts the tensor, if it is known, in place of the driver's block. The address was handed over at `given`,
// for work that was queued at `queued`; the two differ only in a graph.
explain::Placement narrow_to_tensor(explain::Placement where, state::Tick given, state::Tick queued);
// Where an address lies now.
explain::Placement place_in_tensor(std::uint64_t address);

}  // namespace cudatrace::evidence
