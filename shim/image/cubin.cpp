#include "image/cubin.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"

namespace cudatrace::image {
namespace {

constexpr int kNewestAbi = 8;
constexpr std::uint8_t kKernelSymbol = 0x10;  // in st_other
constexpr std::size_t kLongestNote = 4096;

int toolkit_from_digits(unsigned digits) {  // 124
  return digits < 30 || digits > 999 ? 0 : static_cast<int>(digits / 10 * 1000 + digits % 10 * 10);
}

std::string header_damage(const Elf64_Ehdr& header, std::uint64_t size) {
  if (header.e_machine != EM_CUDA) return "its ELF header is not a cubin's";
  if (header.e_shentsize != sizeof(Elf64_Shdr)) {
    return fmt::format("its ELF header describes {} with headers of {} instead of 64",
                       counted(header.e_shnum, "section"), counted(header.e_shentsize, "byte"));
  }
  if (header.e_shoff == 0) return "its ELF header has no section table";
  const bool segments_fit =
      header.e_phnum == 0 || fits(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr), size);
  if (!segments_fit || !fits(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), size)) {
    return fmt::format("its ELF tables lie beyond its {}; it may have been cut short", counted(size, "byte"));
  }
  if (header.e_shstrndx != SHN_XINDEX && header.e_shnum != 0 && header.e_shstrndx >= header.e_shnum) {
    return "its ELF header names a section that does not exist";
  }
  return {};
}

std::string note(const Source& source, const SectionTable& table, std::string_view name) {
  const Elf64_Shdr* section = table.find(name);
  if (section == nullptr) return {};
  return source.read(section->sh_offset, std::min<std::uint64_t>(section->sh_size, kLongestNote));
}

// From ABI 8 the suffix and the release are only in the note that records the assembler's command line.
void read_tool_note(std::string_view text, Code& code) {
  const auto word_after = [&](std::string_view label) {
    const std::size_t at = text.find(label);
    if (at == std::string_view::npos) return std::string_view();
    const std::string_view rest = text.substr(at + label.size());
    return rest.substr(0, rest.find_first_of(std::string_view(" ,\0", 3)));
  };
  const auto target = parse_target(word_after("-arch "));
  if (target && target->capability == code.target.capability) code.target = *target;
  // A release is written like a capability.
  if (const auto release = parse_target(word_after("release "))) {
    code.set_toolkit(toolkit_from_digits(release->capability));
  }
}

std::vector<std::string> symbol_names(Bytes cubin, bool (*wanted)(const Symbol&)) {
  std::vector<std::string> names;
  const auto elf = Elf::parse(cubin);
  if (!elf) return names;
  // Symbols may share one long name. Real names take less room than the cubin that holds them.
  std::size_t room = cubin.size();
  elf->for_each_symbol(SHT_SYMTAB, [&](const Symbol& symbol) {
    if (!wanted(symbol) || symbol.name.size() > room) return;
    room -= symbol.name.size();
    names.emplace_back(symbol.name);
  });
  return names;
}

}  // namespace

void check_cubin_header(const Source& source, Code& code) {
  const auto header = source.value<Elf64_Ehdr>(0);
  if (!header) {
    code.damage = "it ends inside its ELF header";
  } else if (std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) {
    code.damage = "it does not start with an ELF header";
  } else if (header->e_ident[EI_CLASS] != ELFCLASS32) {
    code.damage = header_damage(*header, source.size());
    if (header->e_ident[EI_ABIVERSION] < kNewestAbi) code.set_toolkit(toolkit_from_digits(header->e_version));
  }
}

Code read_cubin(const Source& source) {
  Code code{.kind = Kind::cubin, .stored_size = source.size(), .size = source.size()};
  check_cubin_header(source, code);
  const auto table = SectionTable::read(source);
  if (!table) return code;
  if (code.damage.empty()) code.damage = table->damage;

  const std::uint32_t flags = table->header.e_flags;
  const int abi = table->header.e_ident[EI_ABIVERSION];
  if (abi < kNewestAbi) {
    code.target = {static_cast<int>(flags & 0xff), (flags & 0x800) != 0 ? Suffix::specific : Suffix::none};
  } else {
    code.target = {static_cast<int>(flags >> 8 & 0xff), (flags & 0x8) != 0 ? Suffix::specific : Suffix::none};
    code.has_unknown_flags = abi > kNewestAbi;
    read_tool_note(note(source, *table, ".note.nv.tkinfo"), code);
  }
  return code;
}

bool is_kernel_symbol(const Symbol& symbol) {
  return symbol.type == STT_FUNC && symbol.defined && (symbol.other & kKernelSymbol) != 0;
}

std::vector<std::string> cubin_kernels(Bytes cubin) { return symbol_names(cubin, is_kernel_symbol); }

std::vector<std::string> cubin_variables(Bytes cubin) {
  return symbol_names(cubin, [](const Symbol& symbol) {
    return symbol.type == STT_OBJECT && symbol.defined && symbol.name.find_first_of(".$") != 0;
  });
}

}  // namespace cudatrace::image
