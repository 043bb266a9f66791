// driver-unavailable: CUDA cannot start.
#pragma once

#include <string>

namespace cudatrace::checks {

// `requester` is about to open the driver. A static cudart that finds none fails where no hook sees it.
void check_driver_present(const std::string& requester);
// A cudart at `caller` asked for a function of this CUDA version. If the driver is too old for it,
// a static one gives up without a word.
void check_runtime_version(int version, const void* caller);

}  // namespace cudatrace::checks
