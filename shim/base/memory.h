// Reading this process's own memory without crashing it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudatrace {

// Copies up to `count` bytes and returns how many there were. The kernel does the copying, so a page that is
// missing or forbidden ends the read instead of raising a signal.
std::size_t read_memory(std::uintptr_t address, void* out, std::size_t count);
// Whether that opens descriptors for a moment, because the usual system call is refused.
bool reading_memory_takes_a_pipe();

}  // namespace cudatrace
