// Reads the small files and links that describe a machine. What is missing or unreadable reads as empty.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace cudatrace::machine {

// The first line, trimmed.
std::string read_line(const std::string& path);
// The paths that match a shell pattern, sorted.
std::vector<std::string> matching_paths(const std::string& pattern);
bool path_exists(const std::string& path);
std::uint64_t size_of_file(const std::string& path);
// With links resolved, or `path` itself if it does not exist.
std::string resolved_path(const std::string& path);
// What precedes the last slash.
std::string folder_of(std::string_view path);

}  // namespace cudatrace::machine
