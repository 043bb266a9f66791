#include "stack/loader.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>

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

std::uint64_t unload_count(const NoFork&) {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* result) {
        *static_cast<std::uint64_t*>(result) = info->dlpi_subs;
        return 1;
      },
      &count);
  return count;
}

std::optional<LoadedImage> LoadedImage::at(Address address, const NoFork&) {
  std::optional<LoadedFile> file = loaded_file_at(reinterpret_cast<const void*>(address));
  if (!file) return std::nullopt;
  LoadedImage image;
  image.file_ = std::move(*file);
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        auto& wanted = *static_cast<LoadedImage*>(data);
        if (info->dlpi_addr != wanted.file_.bias) return 0;
        wanted.segments_ = info->dlpi_phdr;
        wanted.segment_count_ = info->dlpi_phnum;
        wanted.executable_ = info->dlpi_name[0] == '\0';
        return 1;
      },
      &image);
  return image;
}

void LoadedImage::for_each(std::function<void(const LoadedImage&)> visit) {
  const NoFork no_fork;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        LoadedImage image;
        image.file_ = loaded_file_of(*info);
        image.segments_ = info->dlpi_phdr;
        image.segment_count_ = info->dlpi_phnum;
        image.executable_ = info->dlpi_name[0] == '\0';
        (*static_cast<decltype(visit)*>(data))(image);
        return 0;
      },
      &visit);
}

std::string LoadedImage::path() const {
  if (file_.path.starts_with('/')) return file_.path;
  const std::unique_ptr<char, decltype(&std::free)> absolute(realpath(file_.path.c_str(), nullptr),
                                                             &std::free);
  return absolute ? absolute.get() : file_.path;
}

std::string LoadedImage::build_id() const {
  for (const auto& segment : std::span(segments_, segment_count_)) {
    if (segment.p_type != PT_NOTE) continue;
    std::string id =
        image::build_id_in({reinterpret_cast<const char*>(bias() + segment.p_vaddr), segment.p_memsz});
    if (!id.empty()) return id;
  }
  return {};
}

Address LoadedImage::dynamic_value(ElfW(Sxword) tag) const {
  for (const auto& segment : std::span(segments_, segment_count_)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (auto* entry = reinterpret_cast<const ElfW(Dyn)*>(bias() + segment.p_vaddr); entry->d_tag != DT_NULL;
         ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

// The loader relocates these entries unless they are read-only.
Address LoadedImage::dynamic_table(ElfW(Sxword) tag) const {
  const Address value = dynamic_value(tag);
  return value == 0 || extent().holds(value) ? value : value + bias();
}

Range LoadedImage::symbol(std::string_view name) const {
  Range indices;
  if (const Address table = dynamic_table(DT_GNU_HASH)) {
    indices = candidates(reinterpret_cast<const std::uint32_t*>(table), name);
  } else if (const Address old_table = dynamic_table(DT_HASH)) {
    indices = {0, reinterpret_cast<const std::uint32_t*>(old_table)[1]};
  }
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(dynamic_table(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(dynamic_table(DT_STRTAB));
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
  const auto* table = reinterpret_cast<const std::uint32_t*>(dynamic_table(DT_GNU_HASH));
  if (!executable_ && table != nullptr && table[1] > 1) return table[1];
  Address end = 0;
  for (const auto& [start, size] : {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    const auto* relocations = reinterpret_cast<const ElfW(Rela)*>(dynamic_table(start));
    for (const auto& each : std::span(relocations, dynamic_value(size) / sizeof(ElfW(Rela))))
      end = std::max<Address>(end, ELF64_R_SYM(each.r_info) + 1);
  }
  return end;
}

std::vector<std::string_view> LoadedImage::imports(std::string_view prefix) const {
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(dynamic_table(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(dynamic_table(DT_STRTAB));
  std::vector<std::string_view> found;
  for (const auto& symbol : std::span(symbols, end_of_imports())) {
    if (symbol.st_shndx != SHN_UNDEF) continue;
    if (const std::string_view name = names + symbol.st_name; name.starts_with(prefix)) found.push_back(name);
  }
  return found;
}

}  // namespace cudatrace::stack
