#include "image/scan.h"

#include <algorithm>
#include <charconv>

#include <ar.h>
#include <fmt/core.h>

#include "base/text.h"
#include "image/cubin.h"
#include "image/ptx.h"

namespace cudatrace::image {
namespace {

// What nvcc registers, and cudart hands to the driver.
struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  std::uintptr_t fatbin;
  std::uintptr_t prelinked;  // in version 2: a list of fatbins that ends with null
};
constexpr std::uint32_t kWrapperMagic = 0x466243B1;
constexpr std::uint32_t kDeviceLinked = 2;

constexpr std::size_t kMostPrelinked = 4096;
// Fifty times what the largest of NVIDIA's libraries holds.
constexpr std::size_t kMostCodes = 300'000;

Image damaged(std::string damage) { return {.damage = std::move(damage), .damage_is_around = true}; }

bool visit_elf(const Source& source, const ImageVisitor& visit) {
  const auto table = SectionTable::read(source);
  if (!table)
    return source.size() >= sizeof(Elf64_Ehdr) || visit(damaged("the file ends inside its ELF header"));
  if (!table->damage.empty()) return visit(damaged(table->damage));
  for (const bool prelink : {false, true}) {
    const Elf64_Shdr* section = table->find(prelink ? "__nv_relfatbin" : ".nv_fatbin");
    // A separate debug file lists the section and leaves out its contents.
    if (section == nullptr || section->sh_type != SHT_PROGBITS) continue;
    const auto mark = [&](Image&& image) {
      image.prelink = prelink;
      return visit(std::move(image));
    };
    if (!for_each_fatbin(source, section->sh_offset, section->sh_offset + section->sh_size, mark))
      return false;
  }
  return true;
}

void visit_archive(const Source& source, const ImageVisitor& visit) {
  for (std::uint64_t offset = SARMAG; offset < source.size();) {
    const auto member = source.value<ar_hdr>(offset);
    offset += sizeof(ar_hdr);
    std::uint64_t size = 0;
    if (!member || std::from_chars(member->ar_size, std::end(member->ar_size), size).ec != std::errc() ||
        !fits(offset, size, source.size())) {
      visit(damaged("a member of the archive does not fit in it; it may have been cut short"));
      return;
    }
    const auto place = [&](Image&& image) {
      for (Code& code : image.codes) code.offset += offset;
      return visit(std::move(image));
    };
    const WindowSource object(source, offset, size);
    if (object.read(0, SELFMAG) == kElfMagic && !visit_elf(object, place)) return;
    offset += size + size % 2;
  }
}

Image read_fatbin_at(std::uintptr_t address) {
  const MemorySource memory(address);
  std::uint64_t end = 0;
  return read_fatbin(memory, 0, memory.size(), end);
}

}  // namespace

Format format_of(const Source& source) {
  const std::string start = source.read(0, sizeof(Elf64_Ehdr));
  if (value_at<std::uint32_t>(start, 0) == kFatbinMagic) return Format::fatbin;
  if (start.starts_with(ARMAG)) return Format::archive;
  if (start.starts_with(kElfMagic)) {
    return value_at<Elf64_Half>(start, offsetof(Elf64_Ehdr, e_machine)) == EM_CUDA ? Format::cubin
                                                                                   : Format::elf;
  }
  return read_ptx(source) ? Format::ptx : Format::other;
}

void for_each_image(const Source& source, const ImageVisitor& visit) {
  std::size_t codes = 0;
  const auto bounded = [&](Image&& image) {
    codes += std::max<std::size_t>(image.codes.size(), 1);
    if (codes <= kMostCodes) return visit(std::move(image));
    visit(damaged(fmt::format("it has more than {} pieces of device code", format_count(kMostCodes))));
    return false;
  };
  switch (format_of(source)) {
    case Format::elf:
      visit_elf(source, bounded);
      break;
    case Format::archive:
      visit_archive(source, bounded);
      break;
    case Format::fatbin:
      for_each_fatbin(source, 0, source.size(), bounded);
      break;
    case Format::cubin:
      visit({.codes = {read_cubin(source)}});
      break;
    case Format::ptx:
      visit({.codes = {read_ptx(source).value_or(Code{})}});
      break;
    case Format::other:
      break;
  }
}

std::vector<Image> read_images(const Source& source) {
  std::vector<Image> images;
  for_each_image(source, [&](Image&& image) {
    images.push_back(std::move(image));
    return true;
  });
  return images;
}

std::vector<Image> read_images_at(const void* address) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const MemorySource memory(start);
  const auto wrapper = memory.value<Wrapper>(0);
  if (wrapper && wrapper->magic == kWrapperMagic) {
    std::vector<Image> images{read_fatbin_at(wrapper->fatbin)};
    const MemorySource list(wrapper->prelinked);
    for (std::size_t index = 0; wrapper->version == kDeviceLinked && index < kMostPrelinked; ++index) {
      const std::uintptr_t fatbin = list.value<std::uintptr_t>(index * sizeof fatbin).value_or(0);
      if (fatbin == 0) break;
      images.push_back(read_fatbin_at(fatbin));
      images.back().prelink = true;
      if (!images.back().damage.empty()) break;
    }
    return images;
  }
  switch (format_of(memory)) {
    case Format::fatbin:
      return {read_fatbin_at(start)};
    case Format::cubin:
    case Format::ptx:
      return read_images(memory);
    default:
      return {};
  }
}

std::uintptr_t unwrap(const void* address) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const auto wrapper = MemorySource(start).value<Wrapper>(0);
  return wrapper && wrapper->magic == kWrapperMagic ? wrapper->fatbin : start;
}

}  // namespace cudatrace::image
