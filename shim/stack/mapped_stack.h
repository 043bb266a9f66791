// A stack beside the thread's own, with a guard below it. Only the pages that are touched take memory.
#pragma once

#include <cstddef>

namespace cudatrace::stack {

// A sanitizer does not follow a thread from stack to stack, and makes the thread's own large.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kMaySwitch = false;
#else
constexpr bool kMaySwitch = true;
#endif

// The default size is enough for a report.
class MappedStack {
 public:
  explicit MappedStack(std::size_t bytes = 1 << 20);
  ~MappedStack();
  MappedStack(const MappedStack&) = delete;
  MappedStack& operator=(const MappedStack&) = delete;

  // False if it could not be mapped.
  explicit operator bool() const;
  // Calls function(argument) on it. Debuggers can unwind through the switch.
  void run(void (*function)(void*), void* argument) const;
  // Makes it the calling thread's signal stack, for as long as it lives.
  bool take_signals() const;

 private:
  char* bottom() const;

  std::size_t bytes_;
  void* memory_;
};

}  // namespace cudatrace::stack
