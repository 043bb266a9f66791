// Reads the driver's own counters of one stream's launches. driver/counter_layout.h says what they are.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <cuda.h>
#include <pthread.h>

#include "driver/counter_layout.h"

namespace cudatrace::state {

// Whether a value that only rises, and wraps around, has got to `wanted`.
constexpr bool has_reached(std::uint32_t value, std::uint32_t wanted) {
  return static_cast<std::int32_t>(value - wanted) >= 0;
}

// Empty unless this stream, which must never have had work, has the shape that cudatrace knows.
std::optional<driver::StreamLayout> find_layout(CUcontext context, CUstream stream);

// What a counter reads once a launch has finished.
struct Count {
  std::uint8_t slot = 0;
  std::uint32_t value = 0;
  bool own = false;  // if not, it may be that of a launch which another thread has put behind this one
};

// The driver unmaps the counters with their context. So only a thread whose call on that context has just
// succeeded may load them directly; any other has the kernel read them.
enum class Access { direct, careful };

class Counters {
 public:
  // For the thread whose launch on the stream has just succeeded, and one such thread at a time. After the
  // stream's first eight launches this takes a few loads. Empty if the driver's record does not tell.
  std::optional<Count> last_launch(const driver::StreamLayout& layout, CUcontext context, CUstream stream);
  // Whether last_launch() has found that a launch did not raise its count.
  bool stood_still() const { return stood_still_; }

  // The rest must not run at the same time as each other, but may while last_launch() does.
  void expect(Count count) {
    Seen& seen = seen_[count.slot];
    if (!seen.expected) seen.value = slots_[count.slot].first_value;
    seen.expected = count.value;
  }
  // Reads the counters from which something is expected. False if one has a value that it cannot have.
  bool look(Access access);
  // As of the last look.
  bool finished(Count count) const { return has_reached(seen_[count.slot].value, count.value); }
  bool started(Count count) const {
    return has_reached(seen_[count.slot].value, driver::layout::started_value(count.value));
  }

 private:
  static constexpr std::size_t kMostSlots = 16;

  // The pointer to the stream's object lies at `offset` in the handle, the context or the thread's value.
  struct Root {
    std::optional<pthread_key_t> key;
    std::size_t offset = 0;
  };
  struct Slot {
    std::uintptr_t address = 0;
    std::uintptr_t previous = 0;
    std::uintptr_t counter = 0;
    std::uint32_t first_value = 0;
    std::uint64_t lap = 0;  // of the last launch that was counted
  };
  struct Seen {
    std::uint32_t value = 0;
    std::optional<std::uint32_t> expected;
  };

  std::uintptr_t base_of(const Root& root, CUcontext context, CUstream stream) const;
  void locate(const driver::StreamLayout& layout, CUcontext context, CUstream stream);
  std::uintptr_t only_entry(const driver::StreamLayout& layout, CUcontext context, CUstream stream);
  Slot* slot_at(std::uintptr_t address);
  Slot* learn_slot(std::uintptr_t address);

  bool searched_ = false;
  bool stood_still_ = false;
  Root root_;
  // Each address here has been read carefully once. It is loaded from only while the driver points to it.
  std::uintptr_t object_ = 0;
  std::uintptr_t tail_ = 0;
  std::uintptr_t entries_ = 0;
  const Slot* last_ = nullptr;
  std::size_t slot_count_ = 0;
  std::array<Slot, kMostSlots> slots_{};
  std::array<Seen, kMostSlots> seen_{};
};

}  // namespace cudatrace::state
