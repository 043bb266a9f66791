#include "stack/loader.h"

#include <algorithm>
#include <span>

#include "base/files.h"
#include "image/elf.h"

namespace cudatrace::stack {
namespace {

std::uint32_t gnu_hash(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const unsigned char c : name) hash = hash * 33 + c;
  return hash;
}

// The indices of the symbols that may have this name.
Range candidates(const std::uint32_t* table, std::string_view name) {
  const std::uint32_t bucket_count = table[0];
  const std::uint32_t first_hashed = table[1];
  if (bucket_count == 0) return {};
  const std::uint32_t* buckets = table + 4 + table[2] * (sizeof(Address) / sizeof *table);
  const std::uint32_t first = buckets[gnu_hash(name) % bucket_count];
  if (first == 0 || first < first_hashed) return {};
  std::uint32_t last = first;
  while (buckets[bucket_count + last - first_hashed] % 2 == 0) ++last;
  return {first, last + 1};
}

}  // namespace

std::optional<LoadedImage> LoadedImage::at(Address address) {
  std::optional<LoadedFile> file = loaded_file_at(reinterpret_cast<const void*>(address));
  return file ? std::optional(LoadedImage(std::move(*file))) : std::nullopt;
}

void LoadedImage::for_each(const std::function<void(const LoadedImage&)>& visit) {
  for_each_loaded_file([&](LoadedFile file) { visit(LoadedImage(std::move(file))); });
}

std::string LoadedImage::path() const {
  return file_.path.starts_with('/') ? file_.path : resolved_path(file_.path);
}

std::string LoadedImage::build_id() const {
  for (const auto& segment : file_.segments) {
    if (segment.p_type != PT_NOTE) continue;
    std::string id =
        image::build_id_in({reinterpret_cast<const char*>(bias() + segment.p_vaddr), segment.p_memsz});
    if (!id.empty()) return id;
  }
  return {};
}

Range LoadedImage::symbol(std::string_view name) const {
  Range indices;
  if (const auto* table = file_.dynamic_table<std::uint32_t>(DT_GNU_HASH)) {
    indices = candidates(table, name);
  } else if (const auto* old_table = file_.dynamic_table<std::uint32_t>(DT_HASH)) {
    indices = {0, old_table[1]};
  }
  const auto* symbols = file_.dynamic_table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = file_.dynamic_table<char>(DT_STRTAB);
  for (Address i = indices.begin; i < indices.end; ++i) {
    const auto& symbol = symbols[i];
    if (symbol.st_shndx == SHN_UNDEF || name != names + symbol.st_name) continue;
    return {bias() + symbol.st_value, bias() + symbol.st_value + symbol.st_size};
  }
  return {};
}

// A library's imports come before its hashed symbols. That does not hold if it exports nothing, nor for an
// executable that takes a function's address, so there the relocations have to be read.
Address LoadedImage::end_of_imports() const {
  const auto* table = file_.dynamic_table<std::uint32_t>(DT_GNU_HASH);
  if (!is_executable() && table != nullptr && table[1] > 1) return table[1];
  Address end = 0;
  file_.for_each_relocation(
      [&](const Elf64_Rela& each) { end = std::max<Address>(end, ELF64_R_SYM(each.r_info) + 1); });
  return end;
}

std::vector<std::string_view> LoadedImage::imports(std::string_view prefix) const {
  const auto* symbols = file_.dynamic_table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = file_.dynamic_table<char>(DT_STRTAB);
  std::vector<std::string_view> found;
  for (const auto& symbol : std::span(symbols, end_of_imports())) {
    if (symbol.st_shndx != SHN_UNDEF) continue;
    if (const std::string_view name = names + symbol.st_name; name.starts_with(prefix)) found.push_back(name);
  }
  return found;
}

}  // namespace cudatrace::stack
