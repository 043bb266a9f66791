#include "machine/library_search.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/core.h>
#include <sys/utsname.h>

#include "base/files.h"
#include "base/text.h"
#include "machine/loader_cache.h"

namespace cudatrace::machine {
namespace {

struct SearchFolder {
  std::string path;
  SearchStep step;
  std::string source;
};

// The loader reads the variable once, so a later change by the program has no effect.
std::string initial_library_path() {
  constexpr std::string_view kPrefix = "LD_LIBRARY_PATH=";
  const auto entries = split(read_file("/proc/thread-self/environ"), std::string_view("\0", 1));
  bool intact = false;
  for (const std::string& entry : entries) {
    if (entry.starts_with(kPrefix)) return entry.substr(kPrefix.size());
    intact |= entry.starts_with("PATH=");
  }
  // setproctitle, which vLLM and Ray call, overwrites the initial environment.
  const char* current = std::getenv("LD_LIBRARY_PATH");
  return intact || current == nullptr ? "" : current;
}

std::string expand_origin(std::string entry, const std::string& owner) {
  for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
    if (entry.starts_with(token)) return resolved_path(entry.replace(0, token.size(), folder_of(owner)));
  }
  return entry;
}

std::vector<SearchFolder> folders_before_cache(const LibrarySearch& search, const std::string& requester) {
  std::vector<SearchFolder> folders;
  const auto add = [&](const std::string& list, SearchStep step, const std::string& owner) {
    const bool variable = step == SearchStep::library_path;
    for (const std::string& entry : split(list, variable ? ":;" : ":")) {
      folders.push_back({expand_origin(entry, owner), step, variable ? "LD_LIBRARY_PATH" : owner});
    }
  };
  const image::DynamicInfo own = dynamic_info(requester);
  if (own.runpath.empty()) {
    add(own.rpath, SearchStep::rpath, requester);
    const image::DynamicInfo program = dynamic_info(search.executable);
    if (program.runpath.empty()) add(program.rpath, SearchStep::rpath, search.executable);
  }
  add(search.library_path, SearchStep::library_path, search.executable);
  add(own.runpath, SearchStep::runpath, requester);
  return folders;
}

std::array<std::string, 6> system_folders() {
  utsname system{};
  uname(&system);
  const std::string multiarch = fmt::format("/lib/{}-linux-gnu", system.machine);
  return {multiarch, "/usr" + multiarch, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};
}

// The loader skips a 32-bit library. Anything else ends its search, even a damaged file.
bool ends_search(const std::string& path) {
  return path_exists(path) && read_file(path, EI_CLASS + 1) != ELFMAG "\1";
}

std::string describe(const SearchFolder& folder) {
  switch (folder.step) {
    case SearchStep::rpath:
      return fmt::format("{} in the RPATH of {}", folder.path, file_name(folder.source));
    case SearchStep::runpath:
      return fmt::format("{} in the RUNPATH of {}", folder.path, file_name(folder.source));
    case SearchStep::library_path:
    case SearchStep::cache:
      return fmt::format("{} in {}", folder.path, folder.source);
    case SearchStep::system_folder:
      return fmt::format("the system folder {}", folder.path);
    case SearchStep::named_by_path:
      break;
  }
  return "its full path";
}

FoundLibrary found_in(const SearchFolder& folder, const std::string& path) {
  return {.path = path, .through = describe(folder), .step = folder.step, .source = folder.source};
}

FoundLibrary named_by_path(const std::string& path) {
  return found_in({.step = SearchStep::named_by_path}, path);
}

}  // namespace

image::DynamicInfo dynamic_info(const std::string& path) {
  const std::optional<image::Elf> elf = image::Elf::open(path);
  return elf ? elf->dynamic() : image::DynamicInfo{};
}

LibrarySearch LibrarySearch::of_this_process() {
  return {.library_path = initial_library_path(), .executable = executable_path()};
}

std::vector<FoundLibrary> LibrarySearch::find_all(const std::string& name,
                                                  const std::string& requester) const {
  std::vector<FoundLibrary> found;
  std::vector<std::string> seen;
  const auto add = [&](const SearchFolder& folder, const std::string& path) {
    const std::string file = resolved_path(path);
    if (std::count(seen.begin(), seen.end(), file) > 0 || !ends_search(path)) return;
    seen.push_back(file);
    found.push_back(found_in(folder, path));
  };
  const auto search = [&](const SearchFolder& folder) {
    const std::string path = fmt::format("{}/{}", folder.path, name);
    if (!contains(name, "*")) return add(folder, path);
    for (const std::string& match : matching_paths(path)) add(folder, match);
  };

  if (contains(name, "/")) {
    add({.step = SearchStep::named_by_path}, name);
    return found;
  }
  for (const SearchFolder& folder : folders_before_cache(*this, requester)) search(folder);
  for (const std::string& path : cached_libraries(root, name)) {
    const std::string listing = configuration_listing(root, folder_of(path));
    add({folder_of(path), SearchStep::cache, listing.empty() ? "/etc/ld.so.cache" : listing}, path);
  }
  for (const std::string& folder : system_folders()) search({root + folder, SearchStep::system_folder});
  return found;
}

FoundLibrary LibrarySearch::trace(const std::string& path, const std::string& requester) const {
  const std::string file = resolved_path(path);
  for (const FoundLibrary& each : find_all(std::string(file_name(path)), requester)) {
    if (resolved_path(each.path) == file) return each;
  }
  return named_by_path(path);
}

std::optional<FoundLibrary> find_library(const std::string& name, const std::string& requester) {
  LibrarySearch search = LibrarySearch::of_this_process();
  std::vector<FoundLibrary> found = search.find_all(name, requester);
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

std::string how_to_avoid(const FoundLibrary& library) {
  const std::string folder = folder_of(library.path);
  switch (library.step) {
    case SearchStep::library_path:
      return fmt::format("remove {} from LD_LIBRARY_PATH", folder);
    case SearchStep::rpath:
    case SearchStep::runpath:
      return fmt::format("link {} without {} in its run path", file_name(library.source), folder);
    case SearchStep::cache:
      // The system's own folders are listed there too, and must stay.
      if (library.source.ends_with(".conf") && !folder.ends_with("-linux-gnu")) {
        return fmt::format("remove {} from {} and run ldconfig", folder, library.source);
      }
      [[fallthrough]];
    case SearchStep::system_folder:
      return fmt::format("uninstall {} and run ldconfig", library.path);
    case SearchStep::named_by_path:
      break;
  }
  return fmt::format("stop the program, or LD_PRELOAD, from loading {}", library.path);
}

}  // namespace cudatrace::machine
