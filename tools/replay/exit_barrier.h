// A store does not wait for its answer, so a warp whose last act is a bad store has ended before the GPU
// stops, and no core dump shows it. Code built with -G waits for errors before it exits. This gives a kernel
// the same ending, in the padding behind its code, and moves none of its instructions.
#pragma once

#include <string>

namespace cudatrace::replay {

// Returns whether it could. If not, the cubin is unchanged.
bool add_exit_barrier(std::string& cubin, const std::string& kernel);

}  // namespace cudatrace::replay
