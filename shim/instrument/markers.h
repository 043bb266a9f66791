// The marker that follows each piece of work on its stream.
#pragma once

#include "state/stream.h"

namespace cudatrace::instrument {

// Returns the marker, if it could be queued.
std::optional<state::Marker> queue_marker(state::Stream& stream, const state::Stream::Opening& opening,
                                          WorkKind after);

}  // namespace cudatrace::instrument
