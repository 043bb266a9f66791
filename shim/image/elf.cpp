#include "image/elf.h"

#include <algorithm>

#include <fmt/core.h>
#include <sys/mman.h>

#include "base/text.h"

namespace cudatrace::image {
namespace {

// Far above anything a linker makes. They bound what a damaged header can make us allocate.
constexpr std::uint64_t kMostSections = 1 << 19;
constexpr std::uint64_t kMostNameBytes = 32 << 20;
constexpr std::size_t kMostNeeded = 4096;
constexpr std::size_t kLongestName = 4096;

std::string beyond_the_end(std::string_view what, const Source& source) {
  return fmt::format("{} lies beyond the end of the file, which has {}; it may have been cut short", what,
                     counted(source.size(), "byte"));
}

// Returns what is damaged, if anything.
std::string read_sections(const Source& source, SectionTable& table) {
  const Elf64_Ehdr& header = table.header;
  if (header.e_shoff == 0) return {};
  if (header.e_shentsize != sizeof(Elf64_Shdr)) {
    return fmt::format("the ELF header gives a section header {}, not 64",
                       counted(header.e_shentsize, "byte"));
  }
  std::uint64_t count = header.e_shnum;
  std::uint64_t names_index = header.e_shstrndx;
  // Values too large for the ELF header are kept in the first section header.
  if (count == 0 || names_index == SHN_XINDEX) {
    const auto first = source.value<Elf64_Shdr>(header.e_shoff);
    if (!first) return beyond_the_end("the ELF section table", source);
    if (count == 0) count = first->sh_size;
    if (names_index == SHN_XINDEX) names_index = first->sh_link;
  }
  if (count > kMostSections) return fmt::format("the ELF header claims {} sections", format_count(count));
  const std::size_t size = count * sizeof(Elf64_Shdr);
  if (!fits(header.e_shoff, size, source.size())) return beyond_the_end("the ELF section table", source);
  table.sections.resize(count);
  if (source.copy(header.e_shoff, table.sections.data(), size) != size) {
    table.sections.clear();
    return "the ELF section table cannot be read";
  }
  if (names_index >= count) return "the ELF header names a section that does not exist";

  const Elf64_Shdr& names = table.sections[names_index];
  table.names = source.read(names.sh_offset, std::min(names.sh_size, kMostNameBytes));
  for (const Elf64_Shdr& section : table.sections) {
    // Cubins have kinds of their own, for shared memory, that take no room in the file.
    const bool stored =
        section.sh_type == SHT_PROGBITS || section.sh_type == SHT_STRTAB || section.sh_type == SHT_SYMTAB;
    if (stored && !fits(section.sh_offset, section.sh_size, source.size())) {
      return beyond_the_end(fmt::format("the ELF section {:.60}", table.name(section)), source);
    }
  }
  return {};
}

}  // namespace

std::string build_id_in(Bytes notes) {
  const auto padded = [](std::uint64_t size) { return (size + 3) / 4 * 4; };
  std::uint64_t offset = 0;
  while (const auto note = value_at<Elf64_Nhdr>(notes, offset)) {
    const std::uint64_t name = offset + sizeof(Elf64_Nhdr);
    const std::uint64_t description = name + padded(note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID && string_at(slice(notes, name, note->n_namesz), 0) == "GNU") {
      std::string id;
      for (const unsigned char byte : slice(notes, description, note->n_descsz))
        id += fmt::format("{:02x}", byte);
      return id;
    }
    offset = description + padded(note->n_descsz);
  }
  return {};
}

std::optional<SectionTable> SectionTable::read(const Source& source) {
  const auto header = source.value<Elf64_Ehdr>(0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB) {
    return std::nullopt;
  }
  SectionTable table{.header = *header};
  table.damage = read_sections(source, table);
  return table;
}

const Elf64_Shdr* SectionTable::find(std::string_view wanted) const {
  // Comparing a prefix first keeps this quick where the names have lost their terminators.
  const auto found = std::ranges::find_if(sections, [&](const Elf64_Shdr& section) {
    return slice(names, section.sh_name, wanted.size()) == wanted &&
           value_at<char>(names, section.sh_name + wanted.size()) == '\0';
  });
  return found == sections.end() ? nullptr : &*found;
}

std::optional<Elf> Elf::open(const std::string& path) {
  const InputFile file(path);
  const std::size_t size = file.size();
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) return std::nullopt;
  std::shared_ptr<void> mapping(address, [size](void* start) { munmap(start, size); });
  auto elf = parse({static_cast<const char*>(address), size});
  if (elf) elf->mapping_ = std::move(mapping);
  return elf;
}

std::optional<Elf> Elf::parse(Bytes bytes) {
  auto table = SectionTable::read(BufferSource(bytes));
  if (!table) return std::nullopt;
  return Elf(bytes, std::move(*table));
}

std::vector<Elf64_Phdr> Elf::segments() const {
  const Bytes table = slice(bytes_, header().e_phoff, header().e_phnum * sizeof(Elf64_Phdr));
  std::vector<Elf64_Phdr> all;
  while (const auto segment = value_at<Elf64_Phdr>(table, all.size() * sizeof(Elf64_Phdr))) {
    all.push_back(*segment);
  }
  return all;
}

Bytes Elf::contents(const Elf64_Shdr& section) const {
  return section.sh_type == SHT_NOBITS ? Bytes() : slice(bytes_, section.sh_offset, section.sh_size);
}

Bytes Elf::section(std::string_view name) const {
  const Elf64_Shdr* found = table_.find(name);
  return found == nullptr ? Bytes() : contents(*found);
}

Bytes Elf::section(std::uint32_t index) const {
  return index < table_.sections.size() ? contents(table_.sections[index]) : Bytes();
}

void Elf::for_each_symbol(std::uint32_t table_type, const std::function<void(const Symbol&)>& visit) const {
  const auto& sections = table_.sections;
  const auto table = std::ranges::find_if(
      sections, [&](const Elf64_Shdr& section) { return section.sh_type == table_type; });
  if (table == sections.end() || table->sh_link >= sections.size()) return;
  const Bytes symbols = contents(*table);
  const Bytes names = contents(sections[table->sh_link]);
  // The first symbol is always a null one.
  for (std::uint64_t index = 1; const auto symbol = value_at<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
       ++index) {
    visit({.name = string_at(names, symbol->st_name),
           .address = symbol->st_value,
           .size = symbol->st_size,
           .type = static_cast<std::uint8_t>(ELF64_ST_TYPE(symbol->st_info)),
           .other = symbol->st_other,
           .defined = symbol->st_shndx != SHN_UNDEF,
           .section = symbol->st_shndx});
  }
}

std::string Elf::build_id() const {
  // A separate debug file has the section; a file without a section table has the segment.
  std::string id = build_id_in(section(".note.gnu.build-id"));
  for (const Elf64_Phdr& segment : segments()) {
    if (id.empty() && segment.p_type == PT_NOTE) {
      id = build_id_in(slice(bytes_, segment.p_offset, segment.p_filesz));
    }
  }
  return id;
}

Bytes Elf::bytes_from(std::uint64_t address) const {
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_LOAD || address < segment.p_vaddr) continue;
    const Bytes stored = slice(bytes_, segment.p_offset, segment.p_filesz);
    if (address - segment.p_vaddr < stored.size()) return stored.substr(address - segment.p_vaddr);
  }
  return {};
}

DynamicInfo Elf::dynamic() const {
  Bytes entries;
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type == PT_DYNAMIC) entries = slice(bytes_, segment.p_offset, segment.p_filesz);
  }
  std::vector<Elf64_Dyn> tags;
  std::optional<std::uint64_t> strings_address;
  while (const auto tag = value_at<Elf64_Dyn>(entries, tags.size() * sizeof(Elf64_Dyn))) {
    if (tag->d_tag == DT_NULL || tags.size() == kMostNeeded) break;
    if (tag->d_tag == DT_STRTAB) strings_address = tag->d_un.d_ptr;
    tags.push_back(*tag);
  }
  DynamicInfo info;
  const Bytes strings = strings_address ? bytes_from(*strings_address) : Bytes();
  for (const Elf64_Dyn& tag : tags) {
    const auto text = [&] { return string_at(strings, tag.d_un.d_val); };
    if (tag.d_tag == DT_NEEDED && !text().empty()) info.needed.emplace_back(text().substr(0, kLongestName));
    if (tag.d_tag == DT_SONAME) info.soname = text();
    if (tag.d_tag == DT_RPATH) info.rpath = text();
    if (tag.d_tag == DT_RUNPATH) info.runpath = text();
  }
  return info;
}

}  // namespace cudatrace::image
