// Hashes the calling thread's Python frames, which every launch, tensor and autograd node asks for.
#pragma once

#include <array>
#include <cstdint>

#include "stack/memo.h"
#include "stack/memory.h"
#include "stack/python_interpreter.h"

namespace cudatrace::stack {

// For one thread at a time. Zeroed memory is a fresh one.
class FrameHash {
 public:
  static constexpr std::size_t kMostFrames = 512;

  // Good until freed_code_count changes. The frames cannot be popped, as the thread is in here, unless the
  // interpreter is finalizing: it then frees other threads' frames.
  std::uint64_t of(const PythonLayout& layout, Address thread_state) {
    Address frame = peek<Address>(thread_state + layout.frame);
    if (layout.c_frame >= 0 && frame != 0) frame = peek<Address>(frame + layout.c_frame);
    if (frame == 0) return 0;
    if (!is_unchanged(Offsets::of(layout), frame)) walk(layout, frame);
    return hash_;
  }

 private:
  struct Offsets {
    static Offsets of(const PythonLayout& layout) {
      return {layout.previous, layout.code, layout.position, layout.minor < 11 ? UINT32_MAX : UINTPTR_MAX};
    }

    std::ptrdiff_t previous, code, position;
    Address position_mask;
  };
  struct Seen {
    Address frame, code, position;
  };

  // One operation asks several times. Unlike a walk, this has no read that waits for the one before, since
  // the addresses come from the list. Each is read only once the frame before it has led there.
  bool is_unchanged(const Offsets& offsets, Address innermost) const {
    if (seen_[0].frame != innermost) return false;
    for (const Seen* seen = seen_.data(); seen->frame != 0; ++seen) {
      const Address differences =
          (peek<Address>(seen->frame + offsets.previous) ^ seen[1].frame) |
          (peek<Address>(seen->frame + offsets.code) ^ seen->code) |
          ((peek<Address>(seen->frame + offsets.position) & offsets.position_mask) ^ seen->position);
      if (differences != 0) return false;
    }
    return true;
  }

  // A sum, so that the only chain of dependent instructions is the one from frame to frame.
  [[gnu::hot, gnu::noinline]] void walk(const PythonLayout& layout, Address frame) {
    const Offsets offsets = Offsets::of(layout);
    std::uint64_t sum = 0;
    std::uint64_t salt = 0;
    Seen* seen = seen_.data();
    for (; frame != 0 && seen != &seen_.back(); frame = peek<Address>(frame + offsets.previous)) {
      const auto code = peek<Address>(frame + offsets.code);
      const Address position = peek<Address>(frame + offsets.position) & offsets.position_mask;
      *seen++ = {frame, code, position};
      salt += kGoldenRatio;
      sum += mix(code, position + salt);
    }
    seen->frame = 0;
    hash_ = sum;
  }

  std::uint64_t hash_;
  std::array<Seen, kMostFrames + 1> seen_;  // innermost first, up to a frame of 0
};

}  // namespace cudatrace::stack
