#include "interpose/next_dlvsym.h"

#include <cstdint>

#include <link.h>

namespace cudatrace::interpose {
namespace {

constexpr char kName[] = "dlvsym";

// The loader relocates these entries unless they are read-only.
template <typename T>
CT_RUNS_EARLY const T* table_of(const link_map& file, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = file.l_ld; entry->d_tag != DT_NULL; ++entry) {
    const ElfW(Addr) address = entry->d_un.d_ptr;
    if (entry->d_tag == tag)
      return reinterpret_cast<const T*>(address + (address < file.l_addr ? file.l_addr : 0));
  }
  return nullptr;
}

CT_RUNS_EARLY bool is_the_name(const char* name) {
  for (const char letter : kName) {
    if (*name++ != letter) return false;
  }
  return true;
}

CT_RUNS_EARLY ElfW(Addr) definition_in(const link_map& file) {
  const auto* table = table_of<std::uint32_t>(file, DT_GNU_HASH);
  if (table == nullptr || table[0] == 0) return 0;
  std::uint32_t hash = 5381;
  for (const char* letter = kName; *letter != '\0'; ++letter) hash = hash * 33 + *letter;
  const std::uint32_t* buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
  const std::uint32_t* chains = buckets + table[0];
  for (std::uint32_t index = buckets[hash % table[0]]; index != 0; ++index) {
    const ElfW(Sym)& symbol = table_of<ElfW(Sym)>(file, DT_SYMTAB)[index];
    if (symbol.st_shndx != SHN_UNDEF && is_the_name(table_of<char>(file, DT_STRTAB) + symbol.st_name))
      return file.l_addr + symbol.st_value;
    if (chains[index - table[1]] % 2 != 0) break;
  }
  return 0;
}

CT_RUNS_EARLY Dlvsym search() {
  // If libc was preloaded ahead of us, no definition follows ours.
  ElfW(Addr) earlier = 0;
  bool after_us = false;
  for (const link_map* file = _r_debug.r_map; file != nullptr; file = file->l_next) {
    if (file->l_ld == _DYNAMIC) {
      after_us = true;
    } else if (const ElfW(Addr) address = definition_in(*file); address != 0) {
      if (after_us) return reinterpret_cast<Dlvsym>(address);
      earlier = address;
    }
  }
  return reinterpret_cast<Dlvsym>(earlier);
}

}  // namespace

CT_RUNS_EARLY Dlvsym next_dlvsym() {
  static constinit Dlvsym found = nullptr;
  if (__atomic_load_n(&found, __ATOMIC_RELAXED) == nullptr)
    __atomic_store_n(&found, search(), __ATOMIC_RELAXED);
  return __atomic_load_n(&found, __ATOMIC_RELAXED);
}

}  // namespace cudatrace::interpose
