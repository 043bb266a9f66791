// Markers take room in the launch queue, and a full queue blocks the host. That must not happen behind work
// that waits for the host.
#pragma once

#include "state/stream.h"

namespace cudatrace::instrument {

// Whether the work at which `stream` stands may be such. To find out, it may wait, briefly and seldom.
bool may_wait_for_host(state::Stream& stream, state::Stream::Standstill standstill);

}  // namespace cudatrace::instrument
