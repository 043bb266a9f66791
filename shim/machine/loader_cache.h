// The loader's cache, /etc/ld.so.cache, and the files from which ldconfig made it.
#pragma once

#include <string>
#include <vector>

namespace cudatrace::machine {

// The cached paths of the 64-bit libraries whose name matches a shell pattern, the preferred one first.
std::vector<std::string> cached_libraries(const std::string& root, const std::string& pattern);

// The file that lists `folder` for ldconfig, or an empty string.
std::string configuration_listing(const std::string& root, const std::string& folder);

}  // namespace cudatrace::machine
