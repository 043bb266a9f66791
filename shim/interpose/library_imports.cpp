#include "interpose/library_imports.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include <dlfcn.h>
#include <link.h>

#include "base/imports.h"
#include "base/per_process.h"
#include "diagnose/shield.h"
#include "interpose/library_stubs.h"
#include "processor/registers.h"
#include "stack/loader.h"

namespace cudatrace::interpose {
namespace {

using evidence::library::find_function;
using Copies = std::vector<LibraryCopy>;

constexpr int kMostTries = 4;

struct Seen {
  std::mutex mutex;
  std::set<std::uintptr_t> files;
  std::uint64_t unloads = 0;
};

constinit PerProcess<Seen> seen;
constinit std::atomic<std::uint64_t> seen_generation = 0;

// This is all that a process without the libraries pays.
bool any_library_loaded() {
  const NoFork no_fork;
  return dl_iterate_phdr(
             [](dl_phdr_info* info, std::size_t, void*) { return library_named(info->dlpi_name) ? 1 : 0; },
             nullptr) != 0;
}

bool is_new(const LoadedFile& file) {
  const std::uint64_t unloads = unload_count();
  const std::lock_guard lock(seen->mutex);
  if (std::exchange(seen->unloads, unloads) != unloads) seen->files.clear();
  return seen->files.insert(file.begin).second;
}

bool is_data(const LoadedFile& file, std::uintptr_t offset) {
  return offset % sizeof(void*) == 0 && std::ranges::any_of(file.segments, [&](const Elf64_Phdr& each) {
           return each.p_type == PT_LOAD && (each.p_flags & (PF_W | PF_X)) == PF_W &&
                  offset - each.p_vaddr < each.p_memsz;
         });
}

// Only the loader knows which copy a lazy import will get, so its stub lets the loader bind it.
void* wrap_lazy(const Function& function, const char* name, void* bound, void** import,
                const Copies& copies) {
  if (!processor::is_lazy_entry(bound)) return bound;
  bool offered = false;
  bool known_version = true;
  for (const LibraryCopy& each : copies) {
    if (each.library != function.library || stack::LoadedImage(each.file).symbol(name).begin == 0) continue;
    offered = true;
    known_version = known_version && each.known_version;
  }
  return offered ? lazy_stub_for(function, import, bound, known_version) : bound;
}

// What is bound to anything else, such as another preload or a static copy, stays as it is.
void* wrap_bound(const Function& function, void* bound, const Copies& copies) {
  for (const LibraryCopy& each : copies) {
    if (each.library == function.library && each.file.holds(bound))
      return library_stub_for(function, bound, each.known_version);
  }
  return bound;
}

void wrap_imports_of(const LoadedFile& file, const Copies& copies) {
  const auto* symbols = file.dynamic_table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = file.dynamic_table<char>(DT_STRTAB);
  if (!file.holds(symbols) || !file.holds(names) ||
      std::ranges::none_of(stack::LoadedImage(file).imports(""), find_function))
    return;
  file.for_each_relocation([&](const Elf64_Rela& each) {
    const auto type = ELF64_R_TYPE(each.r_info);
    const bool is_call = type == processor::kCallRelocation;
    if (!is_call && type != processor::kAddressRelocation && type != processor::kPointerRelocation) return;
    const Elf64_Sym& symbol = symbols[ELF64_R_SYM(each.r_info)];
    const char* name = names + symbol.st_name;
    const Function* function = symbol.st_shndx == SHN_UNDEF ? find_function(name) : nullptr;
    if (function == nullptr || each.r_addend != 0 || !is_data(file, each.r_offset)) return;
    auto* import = reinterpret_cast<void**>(file.bias + each.r_offset);
    void* bound = *import;
    // The program may have put another function into a variable of its own.
    if (type == processor::kPointerRelocation && std::ranges::none_of(copies, [&](const LibraryCopy& copy) {
          return stack::LoadedImage(copy.file).symbol(name).begin == reinterpret_cast<std::uintptr_t>(bound);
        }))
      return;
    void* wrapped = is_call && file.holds(bound) ? wrap_lazy(*function, name, bound, import, copies)
                                                 : wrap_bound(*function, bound, copies);
    if (wrapped != bound) overwrite_import(file, import, wrapped);
  });
}

// A file is listed before the loader has relocated and sealed it. dladdr waits for the loader's lock, so all
// that was listed before it is finished. Returns false if the list has changed since.
bool wrap_finished_files() {
  const std::uint64_t generation = load_generation();
  if (seen_generation == generation) return true;
  Dl_info unused{};
  dladdr(nullptr, &unused);
  Copies copies;
  for_each_loaded_file([&](const LoadedFile& file) {
    if (load_generation() != generation) return;
    if (std::optional<LibraryCopy> copy = library_copy(file)) copies.push_back(std::move(*copy));
  });
  bool unchanged = true;
  for_each_loaded_file([&](const LoadedFile& file) {
    unchanged = load_generation() == generation;
    // How NVIDIA's libraries call each other is their own business.
    if (unchanged && is_new(file) && !is_nvidias(file.path)) wrap_imports_of(file, copies);
  });
  if (unchanged) seen_generation = generation;
  return unchanged;
}

}  // namespace

void wrap_library_imports() noexcept {
  const Guard guard;
  if (!any_library_loaded()) return;
  diagnose::shielded([] {
    for (int tries = 0; tries < kMostTries; ++tries) {
      if (wrap_finished_files()) return;
    }
  });
}

}  // namespace cudatrace::interpose
