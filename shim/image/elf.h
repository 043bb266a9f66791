// A reader of 64-bit little-endian ELF files that trusts no size or offset in them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <elf.h>

#include "image/bytes.h"
#include "image/source.h"

namespace cudatrace::image {

constexpr std::string_view kElfMagic = ELFMAG;

// A file's header and list of sections. Reading it takes three small reads and maps nothing.
struct SectionTable {
  // Nothing unless the source starts like a 64-bit little-endian ELF file.
  static std::optional<SectionTable> read(const Source& source);

  std::string_view name(const Elf64_Shdr& section) const { return string_at(names, section.sh_name); }
  const Elf64_Shdr* find(std::string_view wanted) const;

  Elf64_Ehdr header{};
  std::vector<Elf64_Shdr> sections;
  std::string names;
  std::string damage;  // what is wrong with the table, or with a section's place in the file
};

// The build id among the contents of a section or segment of notes, in lower-case hexadecimal.
std::string build_id_in(Bytes notes);

struct Symbol {
  std::string_view name;  // mangled
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint8_t type = 0;  // STT_FUNC, STT_OBJECT
  std::uint8_t other = 0;
  bool defined = false;
  std::uint32_t section = 0;
};

// What the dynamic loader reads. The search paths are as written: colons, $ORIGIN and all.
struct DynamicInfo {
  std::string soname;
  std::vector<std::string> needed;
  std::string rpath;
  std::string runpath;
};

// Whatever is missing or out of bounds reads as empty. The views last as long as the Elf, moves included.
class Elf {
 public:
  // Maps the file. Nothing if it cannot be read or is not 64-bit little-endian ELF.
  static std::optional<Elf> open(const std::string& path);
  // The caller keeps the bytes alive.
  static std::optional<Elf> parse(Bytes bytes);

  Bytes bytes() const { return bytes_; }
  const Elf64_Ehdr& header() const { return table_.header; }
  const SectionTable& table() const { return table_; }
  std::vector<Elf64_Phdr> segments() const;

  // The contents of the first section of that name.
  Bytes section(std::string_view name) const;
  Bytes section(std::uint32_t index) const;
  // Visits the symbols of one table, SHT_SYMTAB or SHT_DYNSYM.
  void for_each_symbol(std::uint32_t table_type, const std::function<void(const Symbol&)>& visit) const;
  std::string build_id() const;
  DynamicInfo dynamic() const;
  // The bytes that a loaded segment takes from the file, from an address in the file's own terms on.
  Bytes bytes_from(std::uint64_t address) const;

 private:
  Elf(Bytes bytes, SectionTable table) : bytes_(bytes), table_(std::move(table)) {}
  Bytes contents(const Elf64_Shdr& section) const;

  std::shared_ptr<void> mapping_;
  Bytes bytes_;
  SectionTable table_;
};

}  // namespace cudatrace::image
