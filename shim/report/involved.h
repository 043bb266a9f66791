// Whether this process has used CUDA or looked for it. Most that inherit the preload never do, and their
// exit must cost nothing.
#pragma once

#include <atomic>

namespace cudatrace::report {

constinit inline std::atomic<bool> involved = false;

}  // namespace cudatrace::report
