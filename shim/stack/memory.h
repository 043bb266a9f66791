// The memory that a walk of a stack reads.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudatrace::stack {

using Address = std::uintptr_t;

struct Range {
  Address begin = 0;
  Address end = 0;

  bool holds(Address address) const { return address >= begin && address < end; }
};

// Empty if it cannot be found.
Range stack_of_this_thread();

// For memory that is known to be there, but that a sanitizer cannot know to be ours to read.
template <typename T>
[[gnu::no_sanitize("address", "thread")]] inline T peek(Address address) {
  return *reinterpret_cast<const T*>(address);
}

// Reads either what this thread keeps alive, or what another thread may free at any time.
class Reader {
 public:
  enum class Trust { kept_alive, may_vanish };
  explicit Reader(Trust trust) : trust_(trust) {}

  bool copy(void* to, Address from, std::size_t size) const;

  // Zero if it cannot be read.
  template <typename T = Address>
  T get(Address from) const {
    T value{};
    return copy(&value, from, sizeof value) ? value : T{};
  }

 private:
  Trust trust_;
};

}  // namespace cudatrace::stack
