// Reading the process's own memory without crashing it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace cudatrace::stack {

using Address = std::uintptr_t;

struct Range {
  Address begin = 0;
  Address end = 0;

  bool holds(Address address) const { return address >= begin && address < end; }
};

// Empty if it cannot be found.
Range stack_of_this_thread();

// Lets the kernel copy, so that a bad address is an error and no fault.
bool checked_copy(void* to, Address from, std::size_t size);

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

  bool copy(void* to, Address from, std::size_t size) const {
    if (trust_ == Trust::may_vanish) return checked_copy(to, from, size);
    std::memcpy(to, reinterpret_cast<const void*>(from), size);
    return true;
  }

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
