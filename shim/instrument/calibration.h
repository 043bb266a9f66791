// Decides how a context's launches are followed: by the driver's counters if they prove to work, or by
// markers.
#pragma once

#include <string_view>

#include "state/context.h"

namespace cudatrace::instrument {

// For a context that is current, has its marker kernels and is not yet listed. Returns why it cannot use
// counters, or nothing if it now does. It takes two tiny launches on a stream of its own.
std::string_view calibrate(state::Context& context);

}  // namespace cudatrace::instrument
