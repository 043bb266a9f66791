// Source lines for the native places in a flight recorder's file, which has only names and offsets.
#pragma once

#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

// Fills Process::source_places, from the logged modules where they still are, or from their debug files.
// A probable error gets its lines too. Returns how many places gained a line.
std::size_t resolve_work_places(Job& job, const std::vector<std::string>& debug_folders);

// A logged stack, with the frames that it has now that more is known of them.
report::LoggedStack with_frames(const report::LoggedStack& before, std::vector<Frame> frames);

}  // namespace cudatrace::tools
