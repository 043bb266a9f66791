// How a failed call's stream and event are tied to captures.
#pragma once

#include "evidence/refusal.h"
#include "state/captures.h"

namespace cudatrace::evidence {

// Call before the capture on `origin` is ended, which destroys its graph if a branch is unjoined.
void note_unjoined_branches(CUstream origin);
// The stream among the call's arguments, or null.
CUstream stream_of(const Refusal& refusal);
// Returns when the capture began that the call's stream or else its event belongs to, or 0.
state::Tick add_capture_links(Refusal& refusal);

}  // namespace cudatrace::evidence
