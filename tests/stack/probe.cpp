// The stack layer as a library, as it is in the preload, for test programs in C++ and Python to call.
#include <atomic>
#include <chrono>
#include <string>

#include <fmt/core.h>

#include "stack/stack.h"

#define EXPORT extern "C" [[gnu::visibility("default")]]

using namespace cudatrace;

namespace {
std::atomic<std::uint64_t> calls = 0;
}

EXPORT std::uint32_t probe_capture() { return static_cast<std::uint32_t>(stack::capture()); }

// Nanoseconds for each of `count` captures.
EXPORT double probe_time(int count) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) stack::capture();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / count;
}

// Calls back, so that the library has a frame in the middle of the stack.
EXPORT int probe_call(int (*function)()) { return function() + 1; }

EXPORT void probe_note_unload() { stack::note_unload(); }

// Stands for a CUDA call by every thread.
EXPORT void probe_count_call() {
  stack::set_call_counter([](pthread_t) { return std::optional(calls.load()); });
  ++calls;
}

// A line for each frame, with tabs between owner, function, file, line, module, offset and build id.
EXPORT const char* probe_describe(std::uint32_t id) {
  static thread_local std::string text;
  text.clear();
  const std::vector<std::vector<Frame>> stacks = stack::resolve({StackId{id}});
  for (const Frame& frame : stacks.front()) {
    constexpr const char* kOwners[] = {"user", "framework", "nvidia", "system"};
    text += fmt::format("{}\t{}\t{}\t{}\t{}\t{:x}\t{}\n", kOwners[static_cast<int>(frame.owner)],
                        frame.function, frame.file, frame.line, frame.module, frame.offset, frame.build_id);
  }
  return text.c_str();
}
