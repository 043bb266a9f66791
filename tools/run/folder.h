// The folder that a run's logs and report go to.
#pragma once

#include <optional>
#include <string>

namespace cudatrace::tools {

// Makes the folder, or a new one if `wanted` is empty, and returns its absolute path. Throws BadInput if it
// holds an earlier run's logs. The runs that a launcher starts at one time may share a folder.
std::string make_folder(const std::string& wanted, std::optional<int> rank);

// "rank3-", or nothing: the part of a file's name that says whose it is.
std::string rank_prefix(std::optional<int> rank);

// A run's own log is empty until its command has ended.
bool has_unfinished_run(const std::string& folder);

}  // namespace cudatrace::tools
