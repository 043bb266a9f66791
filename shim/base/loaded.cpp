#include "base/loaded.h"

#include <algorithm>

#include <link.h>

#include "base/files.h"
#include "base/no_fork.h"

namespace cudatrace {
namespace {

LoadedFile extent_of(const dl_phdr_info& info) {
  LoadedFile file{.bias = info.dlpi_addr,
                  .begin = UINTPTR_MAX,
                  .is_executable = info.dlpi_name[0] == '\0',
                  .segments = {info.dlpi_phdr, info.dlpi_phnum}};
  for (const Elf64_Phdr& segment : file.segments) {
    if (segment.p_type != PT_LOAD) continue;
    file.begin = std::min(file.begin, file.bias + segment.p_vaddr);
    file.end = std::max(file.end, file.bias + segment.p_vaddr + segment.p_memsz);
  }
  return file;
}

LoadedFile named(LoadedFile file, const dl_phdr_info& info) {
  file.path = file.is_executable ? executable_path() : info.dlpi_name;
  return file;
}

// Calls `visit` for each file until it returns true.
template <typename Visit>
void for_each_file(Visit visit) {
  const NoFork no_fork;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) { return (*static_cast<Visit*>(data))(*info) ? 1 : 0; },
      &visit);
}

// The loader's counts of loads and unloads are in every entry.
dl_phdr_info counts() {
  dl_phdr_info first{};
  for_each_file([&](const dl_phdr_info& info) {
    first = {.dlpi_adds = info.dlpi_adds, .dlpi_subs = info.dlpi_subs};
    return true;
  });
  return first;
}

}  // namespace

std::uintptr_t LoadedFile::dynamic_value(Elf64_Sxword tag) const {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (auto* entry = reinterpret_cast<const Elf64_Dyn*>(bias + segment.p_vaddr); entry->d_tag != DT_NULL;
         ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

void LoadedFile::for_each_relocation(const std::function<void(const Elf64_Rela&)>& visit) const {
  for (const auto& [table, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    if (const auto* first = dynamic_table<Elf64_Rela>(table); holds(first))
      std::for_each_n(first, dynamic_value(bytes) / sizeof *first, visit);
  }
}

void for_each_loaded_file(const std::function<void(LoadedFile)>& visit) {
  for_each_file([&](const dl_phdr_info& info) {
    visit(named(extent_of(info), info));
    return false;
  });
}

std::vector<LoadedFile> loaded_files() {
  std::vector<LoadedFile> files;
  for_each_loaded_file([&](LoadedFile file) { files.push_back(std::move(file)); });
  return files;
}

std::optional<LoadedFile> loaded_file_at(const void* address) {
  std::optional<LoadedFile> found;
  for_each_file([&](const dl_phdr_info& info) {
    if (LoadedFile file = extent_of(info); file.holds(address)) found = named(std::move(file), info);
    return found.has_value();
  });
  return found;
}

std::string path_at(const void* address) { return loaded_file_at(address).value_or(LoadedFile{}).path; }

std::uint64_t load_generation() {
  const dl_phdr_info now = counts();
  return now.dlpi_adds + now.dlpi_subs;
}

std::uint64_t unload_count() { return counts().dlpi_subs; }

}  // namespace cudatrace
