#include "base/loaded.h"

#include <algorithm>

#include <link.h>

#include "base/files.h"
#include "base/no_fork.h"

namespace cudatrace {
namespace {

LoadedFile extent_of(const dl_phdr_info& info) {
  LoadedFile file{.bias = info.dlpi_addr, .begin = UINTPTR_MAX};
  for (int i = 0; i < info.dlpi_phnum; ++i) {
    const auto& segment = info.dlpi_phdr[i];
    if (segment.p_type != PT_LOAD) continue;
    file.begin = std::min(file.begin, file.bias + segment.p_vaddr);
    file.end = std::max(file.end, file.bias + segment.p_vaddr + segment.p_memsz);
  }
  return file;
}

std::string path_of(const dl_phdr_info& info) {
  return info.dlpi_name[0] != '\0' ? info.dlpi_name : executable_path();
}

// Calls `visit` for each file until it returns true.
template <typename Visit>
void for_each_file(Visit visit) {
  const NoFork no_fork;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) { return (*static_cast<Visit*>(data))(*info) ? 1 : 0; },
      &visit);
}

}  // namespace

LoadedFile loaded_file_of(const dl_phdr_info& info) {
  LoadedFile file = extent_of(info);
  file.path = path_of(info);
  return file;
}

std::vector<LoadedFile> loaded_files() {
  std::vector<LoadedFile> files;
  for_each_file([&](const dl_phdr_info& info) {
    files.push_back(loaded_file_of(info));
    return false;
  });
  return files;
}

std::optional<LoadedFile> loaded_file_at(const void* address) {
  std::optional<LoadedFile> found;
  for_each_file([&](const dl_phdr_info& info) {
    LoadedFile file = extent_of(info);
    if (!file.holds(address)) return false;
    file.path = path_of(info);
    found = std::move(file);
    return true;
  });
  return found;
}

std::string path_at(const void* address) { return loaded_file_at(address).value_or(LoadedFile{}).path; }

std::uint64_t load_generation() {
  std::uint64_t generation = 0;
  for_each_file([&](const dl_phdr_info& info) {
    generation = info.dlpi_adds + info.dlpi_subs;
    return true;
  });
  return generation;
}

}  // namespace cudatrace
