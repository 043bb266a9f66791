// library-missing and library-conflict, and the log's list of CUDA libraries.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cudatrace::checks {

// Looks for clashes among the loaded files, and records the CUDA libraries among them.
void check_libraries(const std::vector<std::string>& paths);
void record_library(const std::string& path);

// `message` is what dlerror told `requester`.
void check_load_failure(std::string_view message, const std::string& requester);
// The program is exiting with a failure, so a library that it never found may be why.
void report_missing_libraries();

}  // namespace cudatrace::checks
