// The installed Python package that owns a file.
#pragma once

#include <optional>
#include <string>

namespace cudatrace::machine {

struct Package {
  std::string name;
  std::string version;
};

std::optional<Package> owning_package(const std::string& path);

}  // namespace cudatrace::machine
