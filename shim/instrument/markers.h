// The marker that follows each piece of work on its stream.
#pragma once

#include "state/stream.h"

namespace cudatrace::instrument {

// Returns whether the marker was queued.
bool queue_marker(state::Stream& stream, const state::Stream::Opening& opening, state::WorkKind after);

}  // namespace cudatrace::instrument
