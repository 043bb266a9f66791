#include "evidence/kernel_cubin.h"

#include <algorithm>

#include "driver/driver.h"
#include "image/compatibility.h"
#include "image/contents.h"
#include "image/elf.h"
#include "image/scan.h"

namespace cudatrace::evidence {
namespace {

constexpr std::size_t kHandleWords = 16;
constexpr std::uint64_t kPageBytes = 4096;
constexpr std::uint64_t kFarthestName = 16 << 20;  // from the cubin's start
constexpr std::uint64_t kLargestCubin = 256 << 20;

// A cubin in memory, which has no known end.
std::optional<std::string> copy_cubin(const image::Source& memory, const image::SectionTable& table) {
  if (table.header.e_machine != EM_CUDA || !table.damage.empty()) return std::nullopt;
  std::uint64_t end = std::max(table.header.e_shoff + table.sections.size() * sizeof(Elf64_Shdr),
                               table.header.e_phoff + table.header.e_phnum * sizeof(Elf64_Phdr));
  for (const Elf64_Shdr& section : table.sections) {
    if (section.sh_type == SHT_PROGBITS) end = std::max(end, section.sh_offset + section.sh_size);
  }
  if (end > kLargestCubin) return std::nullopt;
  return memory.read(0, end);
}

// The cubin that has `address` in one of its tables of names.
std::optional<std::string> cubin_around(std::uintptr_t address) {
  for (std::uintptr_t page = address / kPageBytes * kPageBytes; address - page < kFarthestName;
       page -= kPageBytes) {
    const std::string bytes = image::MemorySource(page).read(0, kPageBytes);
    if (bytes.empty()) break;
    const std::size_t found = bytes.rfind(image::kElfMagic, address - page);
    if (found == std::string::npos) continue;
    const image::MemorySource memory(page + found);
    const auto table = image::SectionTable::read(memory);
    const auto has_name = [&](const Elf64_Shdr& section) {
      return section.sh_type == SHT_STRTAB && address - (page + found) - section.sh_offset < section.sh_size;
    };
    if (!table || std::ranges::none_of(table->sections, has_name)) break;
    return copy_cubin(memory, *table);
  }
  return std::nullopt;
}

std::optional<std::string> pick_cubin(const image::Source& source, int capability) {
  if (image::format_of(source) == image::Format::cubin) {
    const auto table = image::SectionTable::read(source);
    return table ? copy_cubin(source, *table) : std::nullopt;
  }
  std::uint64_t end = 0;
  const image::Image fatbin = image::read_fatbin(source, 0, source.size(), end);
  const image::Fit fit =
      image::judge(fatbin, {capability, driver::version(), image::JitSettings::from_environment()});
  return fit.outcome == image::Outcome::native ? image::unpack_code(source, *fit.code) : std::nullopt;
}

}  // namespace

std::optional<std::string> drivers_cubin(const void* handle, std::string_view mangled_name) {
  const image::MemorySource record(reinterpret_cast<std::uintptr_t>(handle));
  for (std::size_t word = 0; word < kHandleWords; ++word) {
    const auto pointer = record.value<std::uintptr_t>(word * sizeof(std::uintptr_t)).value_or(0);
    if (image::string_at(image::MemorySource(pointer).read(0, mangled_name.size() + 1), 0) != mangled_name)
      continue;
    if (auto cubin = cubin_around(pointer)) return cubin;
  }
  return std::nullopt;
}

std::optional<std::string> programs_cubin(const state::Module& module, int capability) {
  if (!module.path.empty()) return pick_cubin(image::FileSource(module.path), capability);
  return pick_cubin(image::MemorySource(image::unwrap(module.image)), capability);
}

}  // namespace cudatrace::evidence
