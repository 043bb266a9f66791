// The executable and the shared libraries that are loaded in this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct dl_phdr_info;

namespace cudatrace {

struct LoadedFile {
  std::string path;         // as the loader opened it; the executable's is absolute
  std::uintptr_t bias = 0;  // an address in memory, less the same address in the file's own terms
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  bool holds(const void* address) const {
    const auto value = reinterpret_cast<std::uintptr_t>(address);
    return value >= begin && value < end;
  }
};

LoadedFile loaded_file_of(const dl_phdr_info& info);
// In load order, so the executable is first.
std::vector<LoadedFile> loaded_files();
std::optional<LoadedFile> loaded_file_at(const void* address);
// The path of the file at `address`, or an empty string.
std::string path_at(const void* address);
// Changes whenever a library is loaded or unloaded.
std::uint64_t load_generation();

}  // namespace cudatrace
