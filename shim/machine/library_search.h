// Follows the dynamic loader's search for a library, without loading anything.
#pragma once

#include <optional>
#include <string>

namespace cudatrace::machine {

struct FoundLibrary {
  std::string path;
  std::string through;  // the path entry that led there, such as "/opt/lib in LD_LIBRARY_PATH"
};

// Where `requester`, an executable or a library, would find `name`.
std::optional<FoundLibrary> find_library(const std::string& name, const std::string& requester);

}  // namespace cudatrace::machine
