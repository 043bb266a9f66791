// The folder that a run's logs and report go to.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cudatrace::tools {

// Makes the folder, or a new one if `wanted` is empty, and returns its absolute path. Throws BadInput if it
// holds an earlier run's logs. The runs that a launcher starts at one time may share a folder.
std::string make_folder(const std::string& wanted, std::optional<int> rank);

// "rank3-", or nothing: the part of a file's name that says whose it is.
std::string rank_prefix(std::optional<int> rank);

// The files that runs and their commands wrote, of those whose path starts with `stem`. The folder may be the
// user's, with much else in it.
std::vector<std::string> logs_in(const std::string& folder, std::string_view stem = {});

// report.md, unless that name is taken by a file of the user's.
std::string report_path(const std::string& folder);

// Makes a run's own log, with disk blocks set aside: the command may fill the disk.
void start_own_log(const std::string& path);
// Writes the lines, and gives the other blocks back for the report. Returns an errno value.
int finish_own_log(const std::string& path, std::string_view lines);

// A run's own log is empty until its command has ended.
bool has_unfinished_run(const std::string& folder);

}  // namespace cudatrace::tools
