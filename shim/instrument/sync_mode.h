// CUDATRACE_ATTRIBUTION=sync: a bounded wait after each launch.
#pragma once

#include "state/stream.h"

namespace cudatrace::instrument {

struct Awaited {
  WorkKind kind = WorkKind::kernel;
  const state::Kernel* kernel = nullptr;  // null for a copy or a replay
  std::uint64_t launch = 0;
  StackId stack = StackId::none;
};

// Waits for `marker`, unless the options leave this work out or a wait could stall a correct program.
void wait_for(state::Stream& stream, state::Marker marker, const Awaited& work);

}  // namespace cudatrace::instrument
