// The executable and the shared libraries that are loaded in this process.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <elf.h>

namespace cudatrace {

struct LoadedFile {
  std::string path;         // as the loader opened it; the executable's is absolute
  std::uintptr_t bias = 0;  // an address in memory, less the same address in the file's own terms
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  bool is_executable = false;
  std::span<const Elf64_Phdr> segments;  // there only while the file is loaded, as is all that they lead to

  // The value of a tag in the dynamic section, or 0.
  std::uintptr_t dynamic_value(Elf64_Sxword tag) const;
  // The table that a tag points to, or null. The loader relocates these entries unless they are read-only.
  template <typename Entry>
  const Entry* dynamic_table(Elf64_Sxword tag) const {
    const std::uintptr_t value = dynamic_value(tag);
    return reinterpret_cast<const Entry*>(value == 0 || (value >= begin && value < end) ? value
                                                                                        : value + bias);
  }
  // Calls `visit` with each relocation that has an addend, which all are that name a symbol.
  void for_each_relocation(const std::function<void(const Elf64_Rela&)>& visit) const;

  bool holds(const void* address) const {
    const auto value = reinterpret_cast<std::uintptr_t>(address);
    return value >= begin && value < end;
  }
};

// No file is unloaded meanwhile.
void for_each_loaded_file(const std::function<void(LoadedFile)>& visit);
// In load order, so the executable is first.
std::vector<LoadedFile> loaded_files();
std::optional<LoadedFile> loaded_file_at(const void* address);
// The path of the file at `address`, or an empty string.
std::string path_at(const void* address);
// Changes whenever a library is loaded or unloaded.
std::uint64_t load_generation();
std::uint64_t unload_count();

}  // namespace cudatrace
