// What `cudatrace run` does once its command has ended.
#pragma once

#include <optional>
#include <string>

#include "report/records.h"

namespace cudatrace::tools {

struct EndedRun {
  std::string folder;
  std::string own_log;
  std::string stem;  // how the paths of its processes' logs begin
  std::optional<int> rank;
  report::RunRecord run;
  std::optional<report::LostRecord> lost;
  bool redact = true;
};

// Writes the run's own log and the report, and sums up on stderr. Returns whether the command's processes are
// known to have had no error.
bool close_run(const EndedRun& ended);

// A line on stderr, because stdout is the command's. A closed stderr must not change our exit status.
void say(const std::string& text);

}  // namespace cudatrace::tools
