#include "base/imports.h"

#include <cstring>
#include <mutex>
#include <vector>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/per_process.h"
#include "processor/registers.h"

namespace cudatrace {
namespace {

// A place in the global offset table that the file calls a function through.
struct Slot {
  void** place;
  bool may_be_lazy;
};

std::vector<Slot> slots_of(const LoadedFile& file, const char* name) {
  const auto* symbols = file.dynamic_table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = file.dynamic_table<char>(DT_STRTAB);
  if (!file.holds(symbols) || !file.holds(names)) return {};
  std::vector<Slot> slots;
  file.for_each_relocation([&](const Elf64_Rela& each) {
    const auto type = ELF64_R_TYPE(each.r_info);
    if (type != processor::kCallRelocation && type != processor::kAddressRelocation) return;
    if (std::strcmp(names + symbols[ELF64_R_SYM(each.r_info)].st_name, name) != 0) return;
    slots.push_back(
        {reinterpret_cast<void**>(file.bias + each.r_offset), type == processor::kCallRelocation});
  });
  return slots;
}

}  // namespace

void overwrite_import(const LoadedFile& file, void** slot, void* value) {
  const auto page_bytes = static_cast<std::uintptr_t>(getpagesize());
  const auto page_of = [&](std::uintptr_t address) { return address / page_bytes * page_bytes; };
  const std::uintptr_t page = page_of(reinterpret_cast<std::uintptr_t>(slot));
  bool sealed = false;  // the loader makes the whole pages of this segment read-only
  for (const Elf64_Phdr& segment : file.segments) {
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

void redirect_import(const LoadedFile& file, const char* name, void* replacement,
                     std::atomic<void*>& original) {
  const Guard guard;
  for (const auto [slot, may_be_lazy] : slots_of(file, name)) {
    void* bound = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    if (bound == replacement) continue;
    // Until its first call, a lazy slot leads to a stub in the file, which would bind the slot anew.
    void* target = may_be_lazy && file.holds(bound) ? dlsym(RTLD_DEFAULT, name) : bound;
    if (target == nullptr) continue;
    original = target;
    overwrite_import(file, slot, replacement);
  }
}

}  // namespace cudatrace
