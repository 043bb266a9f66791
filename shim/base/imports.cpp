#include "base/imports.h"

#include <cstring>
#include <mutex>
#include <span>
#include <vector>

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/no_fork.h"
#include "base/per_process.h"
#include "processor/registers.h"

namespace cudatrace {
namespace {

using Segments = std::span<const Elf64_Phdr>;

Segments segments_of(const LoadedFile& file) {
  std::pair<std::uintptr_t, Segments> search{file.bias, {}};
  const NoFork no_fork;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        auto& [bias, found] = *static_cast<decltype(search)*>(data);
        if (info->dlpi_addr == bias) found = {info->dlpi_phdr, info->dlpi_phnum};
        return found.empty() ? 0 : 1;
      },
      &search);
  return search.second;
}

// The value of a tag in the dynamic section, or 0. The loader has made the addresses among them absolute.
std::uintptr_t dynamic_value(const LoadedFile& file, Segments segments, Elf64_Sxword tag) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = reinterpret_cast<const Elf64_Dyn*>(file.bias + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

// A place in the global offset table that the file calls a function through.
struct Slot {
  void** place;
  bool may_be_lazy;
};

std::vector<Slot> slots_of(const LoadedFile& file, Segments segments, const char* name) {
  const auto value = [&](Elf64_Sxword tag) { return dynamic_value(file, segments, tag); };
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(value(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(value(DT_STRTAB));
  std::vector<Slot> slots;
  for (const auto& [table, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    const auto* first = reinterpret_cast<const Elf64_Rela*>(value(table));
    if (!file.holds(first) || !file.holds(symbols) || !file.holds(names)) continue;
    for (const Elf64_Rela& each : std::span(first, value(bytes) / sizeof(Elf64_Rela))) {
      const auto type = ELF64_R_TYPE(each.r_info);
      if (type != processor::kCallRelocation && type != processor::kAddressRelocation) continue;
      if (std::strcmp(names + symbols[ELF64_R_SYM(each.r_info)].st_name, name) != 0) continue;
      slots.push_back(
          {reinterpret_cast<void**>(file.bias + each.r_offset), type == processor::kCallRelocation});
    }
  }
  return slots;
}

void overwrite(const LoadedFile& file, Segments segments, void** slot, void* value) {
  const auto page_bytes = static_cast<std::uintptr_t>(getpagesize());
  const auto page_of = [&](std::uintptr_t address) { return address / page_bytes * page_bytes; };
  const std::uintptr_t page = page_of(reinterpret_cast<std::uintptr_t>(slot));
  bool sealed = false;  // the loader makes the whole pages of this segment read-only
  for (const Elf64_Phdr& segment : segments) {
    const std::uintptr_t start = file.bias + segment.p_vaddr;
    sealed |=
        segment.p_type == PT_GNU_RELRO && page >= page_of(start) && page < page_of(start + segment.p_memsz);
  }
  // Another thread must not seal the page meanwhile. The loader is not called under this lock, since a
  // library's constructor may come here with the loader's own.
  static constinit PerProcess<std::mutex> turn;
  const std::lock_guard lock(*turn);
  if (mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(slot, value, __ATOMIC_RELEASE);
  if (sealed) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
}

}  // namespace

void redirect_import(const LoadedFile& file, const char* name, void* replacement,
                     std::atomic<void*>& original) {
  const Guard guard;
  const Segments segments = segments_of(file);
  for (const auto [slot, may_be_lazy] : slots_of(file, segments, name)) {
    void* bound = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    if (bound == replacement) continue;
    // Until its first call, a lazy slot leads to a stub in the file, which would bind the slot anew.
    void* target = may_be_lazy && file.holds(bound) ? dlsym(RTLD_DEFAULT, name) : bound;
    if (target == nullptr) continue;
    original = target;
    overwrite(file, segments, slot, replacement);
  }
}

}  // namespace cudatrace
