// The clock of all time stamps in a log.
#pragma once

#include <chrono>
#include <cstdint>

namespace cudatrace::trace {

inline std::uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace cudatrace::trace
