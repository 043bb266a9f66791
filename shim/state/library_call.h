// The call of one of NVIDIA's libraries that a thread is inside, and the copy of it that its kernels keep.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/guard.h"
#include "stack/room.h"
#include "stack/stack.h"

namespace cudatrace::state {

struct Work;

struct LibraryFunction {
  std::uint16_t index = 0;  // in evidence::library::functions()
  std::uint8_t words = 0;   // that hold its arguments; 0 in a major version whose signatures are unknown
};

struct OpenLibraryCall {
  const std::uint64_t* registers = nullptr;  // null outside all libraries
  const std::uint64_t* stack = nullptr;
  const void* caller = nullptr;
  LibraryFunction function;
  std::uint32_t number = 0;  // of the thread's latest call
};
CT_THREAD_LOCAL inline OpenLibraryCall library_call;

// The handles that read their scalars on the GPU, whichever thread uses them. Only so many are kept.
void remember_device_mode(std::uint64_t handle, StackId set_at);
void forget_device_mode(std::uint64_t handle);

struct LibraryRecord {
  LibraryFunction function;
  bool device_mode = false;
  StackId mode_set = StackId::none;
  std::array<std::uint64_t, 40> words{};  // numbered as in CallWords
};

// For the code whose stack pointer this is, as that of a signal's frame.
bool inside_library(const void* stack_pointer);
inline bool inside_library() {
  return library_call.registers != nullptr &&
         inside_library(stack::switched_at != nullptr ? stack::switched_at : __builtin_frame_address(0));
}
// Of the call that the thread is inside.
LibraryRecord record_library_call();

// A kernel keeps it behind its arguments and attributes, which spares it a buffer of its own.
void attach(Work& work, const LibraryRecord& record);
std::optional<LibraryRecord> library_record_of(const Work& work);

}  // namespace cudatrace::state
