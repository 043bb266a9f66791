// Whether the folder for snapshots will take one. A fault may come once a week, so it is asked at the start.
#pragma once

#include <string>

namespace cudatrace::report {

// "cannot write snapshots in /data/x: Read-only file system", or an empty string. It makes nothing.
std::string snapshot_folder_problem(const std::string& pattern);

}  // namespace cudatrace::report
