#include "state/library_call.h"

#include <algorithm>

#include "processor/calls.h"
#include "stack/room.h"
#include "state/work.h"

namespace cudatrace::state {

// An exception or a longjmp out of a callback leaves the call open, but not its frame alive.
[[gnu::hot]] bool inside_library(const void* stack_pointer) {
  return library_call.registers != nullptr && stack_pointer < library_call.registers &&
         library_call.stack[-1] == reinterpret_cast<std::uintptr_t>(library_call.caller);
}

[[gnu::hot]] bool inside_library() {
  return inside_library(stack::switched_at != nullptr ? stack::switched_at : __builtin_frame_address(0));
}

[[gnu::hot]] LibraryRecord record_library_call() {
  constexpr std::size_t kRegisters = interpose::CallWords::kRegisters;
  LibraryRecord record{library_call.function};
  if (record.function.words == 0) return record;
  std::copy_n(library_call.registers, kRegisters, record.words.begin());
  std::copy_n(library_call.stack, record.function.words - kRegisters, record.words.begin() + kRegisters);
  record.device_mode = device_mode.handle != 0 && device_mode.handle == record.words[0];
  if (record.device_mode) record.mode_set = device_mode.stack;
  return record;
}

[[gnu::hot]] void attach(Work& work, const LibraryRecord& record) {
  const auto* bytes = reinterpret_cast<const std::byte*>(&record);
  work.library_bytes = offsetof(LibraryRecord, words) + record.function.words * sizeof(std::uint64_t);
  work.arguments.insert(work.arguments.end(), bytes, bytes + work.library_bytes);
}

std::optional<LibraryRecord> library_record_of(const Work& work) {
  if (work.library_bytes == 0) return std::nullopt;
  LibraryRecord record;
  std::ranges::copy(std::span(work.arguments).last(work.library_bytes),
                    reinterpret_cast<std::byte*>(&record));
  return record;
}

}  // namespace cudatrace::state
