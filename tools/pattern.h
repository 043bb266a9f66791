// Paths for those who give % a meaning: the preload, the driver and compute-sanitizer.
#pragma once

#include <string>

namespace cudatrace::tools {

inline std::string as_pattern(const std::string& path) {
  std::string pattern;
  for (const char each : path) pattern.append(each == '%' ? 2 : 1, each);
  return pattern;
}

}  // namespace cudatrace::tools
