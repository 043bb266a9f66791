#include "base/package.h"

#include <algorithm>
#include <vector>

#include <dirent.h>

#include "base/files.h"
#include "base/text.h"

namespace cudatrace {
namespace {

constexpr std::size_t kMetadataHead = 4096;
constexpr std::size_t kLargestRecord = 32 << 20;

// The folders in which pip and setuptools describe the packages of `root`.
std::vector<std::string> metadata_folders(const std::string& root) {
  std::vector<std::string> names;
  DIR* folder = opendir(root.c_str());
  if (folder == nullptr) return names;
  while (const dirent* entry = readdir(folder)) {
    const std::string_view name = entry->d_name;
    if (name.ends_with(".dist-info") || name.ends_with(".egg-info") || name == "EGG-INFO")
      names.emplace_back(name);
  }
  closedir(folder);
  return names;
}

bool lists(const std::string& metadata, const std::string& relative) {
  if (metadata.ends_with(".dist-info")) {
    const std::string record = '\n' + read_file(metadata + "/RECORD", kLargestRecord);
    return contains(record, '\n' + relative + ',') || contains(record, "\n\"" + relative + "\",");
  }
  // An egg, or a source tree that was built in place, lists only its top-level modules.
  const std::vector<std::string> modules = split(read_file(metadata + "/top_level.txt"), "\n");
  const std::string module = relative.substr(0, relative.find_first_of("/."));
  return std::find(modules.begin(), modules.end(), module) != modules.end();
}

// How well a metadata folder's name matches a path: the lengths of the words that they share.
std::size_t likeness(const std::string& metadata, const std::string& relative) {
  std::size_t shared = 0;
  for (const std::string& word : split(lower_case(metadata.substr(0, metadata.find('-'))), "_.")) {
    if (contains(relative, word)) shared += word.size();
  }
  return shared;
}

std::optional<Package> owner_in(const std::string& root, const std::string& relative) {
  // There may be hundreds of records, some of them megabytes long, so the likely ones are read first.
  std::vector<std::pair<std::size_t, std::string>> folders;
  for (const std::string& name : metadata_folders(root))
    folders.emplace_back(likeness(name, lower_case(relative)), name);
  std::sort(folders.rbegin(), folders.rend());
  for (const auto& folder : folders) {
    const std::string metadata = root + '/' + folder.second;
    if (!lists(metadata, relative)) continue;
    const char* file = metadata.ends_with(".dist-info") ? "/METADATA" : "/PKG-INFO";
    return parse_package_metadata(read_file(metadata + file, kMetadataHead));
  }
  return std::nullopt;
}

std::optional<Package> owner_above(const std::string& path) {
  for (std::size_t slash = path.rfind('/'); slash != 0 && slash != std::string::npos;
       slash = path.rfind('/', slash - 1)) {
    const std::string root = path.substr(0, slash);
    if (auto package = owner_in(root, path.substr(slash + 1))) return package;
    if (root.ends_with("-packages")) break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Package> parse_package_metadata(std::string_view text) {
  Package package;
  for (const std::string& line : split(text, "\n")) {
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    const std::string key = lower_case(line.substr(0, colon));
    const std::string_view value = trim(std::string_view(line).substr(colon + 1));
    if (key == "name" && package.name.empty()) package.name = value;
    if (key == "version" && package.version.empty()) package.version = value;
  }
  if (package.name.empty()) return std::nullopt;
  return package;
}

std::optional<Package> owning_package(const std::string& path) {
  // Some installers fill site-packages with links into a store, so the file's own link is followed last.
  const std::string folder = contains(path, "/") ? folder_of(path) : ".";
  const std::string in_place = resolved_path(folder) + '/' + std::string(file_name(path));
  if (auto package = owner_above(in_place)) return package;
  const std::string target = resolved_path(path);
  return target == in_place ? std::nullopt : owner_above(target);
}

}  // namespace cudatrace
