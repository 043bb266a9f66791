// Source lines for the native places in a trace or a flight recorder's file, which have only names and
// offsets.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

// Fills Process::source_places, from the logged modules where they still are, or from their debug files.
// A probable error gets its lines too. Returns how many places gained a line.
std::size_t resolve_work_places(Job& job, const std::vector<std::string>& debug_folders);

// Gives traced calls from native code their source lines, with one lookup for each place.
class CallPlaces {
 public:
  report::CallRecord with_line(const Process& process, report::CallRecord call);

 private:
  std::map<std::pair<std::string, std::uint64_t>, std::string> lines_;  // by build id and offset
};

// A logged stack, with the frames that it has now that more is known of them.
report::LoggedStack with_frames(const report::LoggedStack& before, std::vector<Frame> frames);

}  // namespace cudatrace::tools
