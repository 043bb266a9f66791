// Getting the library into a command.
#pragma once

#include <string>

namespace cudatrace::tools {

// Adds the library to LD_PRELOAD, after what is there: a sanitizer's runtime insists on being first.
void add_preload(const std::string& library);

// Why the loader will not preload anything into this program, or an empty string.
std::string preload_obstacle(const std::string& program);

}  // namespace cudatrace::tools
