// Asks for memory that will be written soon. A store that misses would hold up the next lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudatrace {

// The range need not exist.
[[gnu::always_inline]] inline void prefetch_for_writing(std::uintptr_t begin, std::size_t bytes) {
  constexpr std::size_t kLine = 64;
  for (std::uintptr_t line = begin / kLine * kLine; line < begin + bytes; line += kLine)
    __builtin_prefetch(reinterpret_cast<const void*>(line), 1);
}

}  // namespace cudatrace
