// Resolves stripped frames after the run, from build ids and debug files.
#pragma once

#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

// Looks up each native frame that has a build id and no source line. Returns how many gained a name or a
// line.
std::size_t resolve_stripped_frames(Job& job, const std::vector<std::string>& debug_folders);

}  // namespace cudatrace::tools
