// The installed Python package that owns a file.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cudatrace {

struct Package {
  std::string name;
  std::string version;
};

// From the text of a METADATA or PKG-INFO file.
std::optional<Package> parse_package_metadata(std::string_view text);

std::optional<Package> owning_package(const std::string& path);

}  // namespace cudatrace
