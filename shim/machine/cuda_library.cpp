#include "machine/cuda_library.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/files.h"
#include "base/package.h"
#include "base/text.h"
#include "machine/machine_facts.h"

namespace cudatrace::machine {

std::string_view library_stem(std::string_view path) {
  const std::string_view name = file_name(path);
  return name.substr(0, name.find(".so"));
}

std::string_view library_major(std::string_view path) {
  std::string_view rest = file_name(path).substr(library_stem(path).size());
  if (!rest.starts_with(".so.")) return {};
  rest.remove_prefix(4);
  return rest.substr(0, rest.find('.'));
}

const libraries::Library* cuda_library(std::string_view path) {
  const libraries::Library* library = contains(file_name(path), ".so") ? libraries::find(path) : nullptr;
  return library != nullptr && !library->package.empty() ? library : nullptr;
}

std::string library_release(const std::string& path) {
  std::string version = version_in_name(path);
  // "12" and "11.0" are names of interfaces, but a driver release may have just one dot too.
  if (std::count(version.begin(), version.end(), '.') >= 2 || version.find('.') == 3) return version;
  const std::optional<Package> package = owning_package(path);
  return package && package->name.starts_with("nvidia") ? package->version : "";
}

std::string describe_library(const std::string& path) {
  const std::string release = library_release(path);
  return fmt::format("{}{}{} from {}", library_stem(path), release.empty() ? "" : " ", release,
                     resolved_path(folder_of(path)));
}

}  // namespace cudatrace::machine
