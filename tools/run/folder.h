// The folder that a run's logs and report go to.
#pragma once

#include <string>

namespace cudatrace::tools {

// Makes the folder, or a new one if `wanted` is empty, and returns its absolute path. Throws BadInput if it
// holds an earlier run's logs. The runs that a launcher starts at one time may share a folder.
std::string make_folder(const std::string& wanted, bool is_rank);

// A run's own log is empty until its command has ended.
bool has_unfinished_run(const std::string& folder);

}  // namespace cudatrace::tools
