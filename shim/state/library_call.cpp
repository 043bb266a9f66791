#include "state/library_call.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "processor/calls.h"
#include "state/work.h"

namespace cudatrace::state {
namespace {

struct DeviceMode {
  std::atomic<std::uint64_t> handle = 0;  // 0 in a free slot
  std::atomic<StackId> set_at = StackId::none;
};

// Every launch in a library looks here, so there is no lock, and most programs have no slot to look at.
constinit std::array<DeviceMode, 64> device_modes;
constinit std::atomic<std::size_t> slots_used = 0;

DeviceMode* find_device_mode(std::uint64_t handle) {
  const std::size_t used = handle != 0 ? slots_used.load() : 0;
  for (DeviceMode& each : std::span(device_modes).first(used)) {
    if (each.handle == handle) return &each;
  }
  return nullptr;
}

DeviceMode* claim_device_mode(std::uint64_t handle) {
  for (std::size_t slot = 0; slot < device_modes.size(); ++slot) {
    std::uint64_t vacant = 0;
    if (!device_modes[slot].handle.compare_exchange_strong(vacant, handle)) continue;
    std::size_t used = slots_used;
    while (used <= slot && !slots_used.compare_exchange_weak(used, slot + 1)) {
    }
    return &device_modes[slot];
  }
  return nullptr;
}

}  // namespace

void remember_device_mode(std::uint64_t handle, StackId set_at) {
  DeviceMode* mode = find_device_mode(handle);
  if (mode == nullptr) mode = claim_device_mode(handle);
  if (mode != nullptr) mode->set_at = set_at;
}

// Two threads that set one handle's mode at once may have taken a slot each.
void forget_device_mode(std::uint64_t handle) {
  while (DeviceMode* mode = find_device_mode(handle)) {
    std::uint64_t expected = handle;
    mode->handle.compare_exchange_strong(expected, 0);
  }
}

// An exception or a longjmp out of a callback leaves the call open, but not its frame alive.
[[gnu::hot]] bool inside_library(const void* stack_pointer) {
  return library_call.registers != nullptr && stack_pointer < library_call.registers &&
         library_call.stack[-1] == reinterpret_cast<std::uintptr_t>(library_call.caller);
}

[[gnu::hot]] LibraryRecord record_library_call() {
  constexpr std::size_t kRegisters = interpose::CallWords::kRegisters;
  LibraryRecord record{library_call.function};
  if (record.function.words == 0) return record;
  std::copy_n(library_call.registers, kRegisters, record.words.begin());
  std::copy_n(library_call.stack, record.function.words - kRegisters, record.words.begin() + kRegisters);
  if (const DeviceMode* mode = find_device_mode(record.words[0])) {
    record.device_mode = true;
    record.mode_set = mode->set_at;
  }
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
