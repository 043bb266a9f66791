// Writing in place would not do: another processor can fetch an instruction that is half old and half new.
#include "base/code_pages.h"

#include <algorithm>
#include <cstring>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
  const auto offset = static_cast<off_t>(begin - file.bias - segment->p_vaddr + segment->p_offset);
  const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return MAP_FAILED;
  struct stat facts {};
  const bool holds_it = fstat(descriptor, &facts) == 0 && facts.st_size >= offset + static_cast<off_t>(bytes);
  void* copy =
      holds_it ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, offset) : MAP_FAILED;
  close(descriptor);
  return copy;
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
