// Writing in place would not do: another processor can fetch an instruction that is half old and half new.
#include "base/code_pages.h"

#include <algorithm>
#include <cstring>

#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"

namespace cudatrace {
namespace {

// A mapping of the file itself, so that its pages stay shared, and profilers still find its name.
void* map_again(const LoadedFile& file, std::uintptr_t begin, std::size_t bytes) {
  const auto segment = std::ranges::find_if(file.segments, [&](const Elf64_Phdr& each) {
    const std::uintptr_t start = file.bias + each.p_vaddr;
    return each.p_type == PT_LOAD && begin + getpagesize() > start && begin + bytes > start &&
           begin + bytes <= start + each.p_filesz;
  });
  if (segment == file.segments.end()) return MAP_FAILED;
  const std::uint64_t offset = begin - file.bias - segment->p_vaddr + segment->p_offset;
  const InputFile input(file.path);
  if (input.error() != 0 || input.size() < offset + bytes) return MAP_FAILED;
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, input.descriptor(), offset);
}

}  // namespace

bool replace_code(const LoadedFile& file, std::span<const std::uint8_t> code,
                  const std::function<void(std::uint8_t*)>& edit) {
  const std::size_t page_bytes = getpagesize();
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(code.data()) % page_bytes;
  const std::uint8_t* begin = code.data() - lead;
  const std::size_t bytes = lead + code.size();
  void* memory = map_again(file, reinterpret_cast<std::uintptr_t>(begin), bytes);
  if (memory == MAP_FAILED) return false;
  auto* copy = static_cast<std::uint8_t*>(memory);
  // Breakpoints and relocations are in memory only, and the file may have been built anew.
  for (std::size_t page = 0; page < bytes; page += page_bytes) {
    if (std::memcmp(copy + page, begin + page, page_bytes) != 0)
      std::memcpy(copy + page, begin + page, page_bytes);
  }
  edit(copy + lead);
  if (mprotect(copy, bytes, PROT_READ | PROT_EXEC) == 0 &&
      mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, begin) != MAP_FAILED) {
    return true;
  }
  munmap(copy, bytes);
  return false;
}

}  // namespace cudatrace
